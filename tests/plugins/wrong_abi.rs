//! A library that exports a table of another shape under farfit's symbol.
#![allow(non_camel_case_types, reason = "abi_stable derives such names")]

use abi_stable::library::RootModule;
use abi_stable::prefix_type::PrefixTypeTrait;
use abi_stable::sabi_types::VersionStrings;
use abi_stable::{StableAbi, declare_root_module_statics};
use farfit_core::boundary::abi;

#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = Table)))]
pub struct Functions {
    #[sabi(last_prefix_field)]
    pub describe: u64,
}

impl RootModule for Table {
    declare_root_module_statics! {Table}
    const BASE_NAME: &'static str = abi::Table::BASE_NAME;
    const NAME: &'static str = abi::Table::NAME;
    const VERSION_STRINGS: VersionStrings = abi::Table::VERSION_STRINGS;
}

abi::export_table!(Table, || Functions { describe: 0 }.leak_into_prefix());
