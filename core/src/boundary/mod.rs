//! Carries the traits across the ABI: [`export`] on the plugin's side, [`Proxy`] on the host's.

pub mod export;
mod logging;
mod operations;
mod proxy;
mod wire;

pub use farfit_abi as abi;
pub use proxy::{Proxy, describe};

/// Exports a [`Provider`](crate::Provider) from a `cdylib`, with its own async runtime, its panics turned into
/// errors and its [`log`] records sent to the host.
///
/// ```
/// use farfit_core::{Descriptor, Opening, Provider, Result, async_trait};
///
/// struct Lab;
///
/// #[async_trait]
/// impl Provider for Lab {
///     fn describe() -> Descriptor {
///         Descriptor { name: "lab".into(), ..Default::default() }
///     }
///
///     async fn open(_: Opening) -> Result<Self> {
///         Ok(Lab)
///     }
/// }
///
/// farfit_core::export_plugin!(Lab);
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! export_plugin {
    ($provider:ty) => {
        $crate::boundary::abi::export_table!(
            $crate::boundary::abi::Table,
            $crate::boundary::export::library_table::<$provider>
        );
    };
}
