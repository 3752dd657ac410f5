//! The `aws-sagemaker` provider: SageMaker training jobs, S3, notebook instances, and the EC2 instance it runs on.

mod api;
mod credentials;
mod ec2;
mod errors;
mod hardware;
mod http;
mod identity;
mod idle;
mod machines;
mod notebooks;
mod prices;
mod s3;
mod secrets;
mod settings;
mod train;

use std::sync::Arc;

use farfit_core::{
    Accelerator, Account, Capabilities, Capability, Descriptor, Instance, Opening, Pace, Provider, Result, Storage,
    TrainDriver, async_trait,
};
use farfit_objects::Objects;
use farfit_prices::Cache;
use farfit_vm::Watch;

use crate::api::Api;
use crate::identity::Identities;
use crate::s3::S3;

use crate::settings::Settings;

farfit_core::export_plugin!(Aws);

struct Aws {
    settings: Arc<Settings>,
    api: Api,
    objects: Objects<S3>,
    prices: Arc<Cache>,
    watch: Watch,
}

impl Aws {
    fn with(settings: Arc<Settings>, identities: Arc<Identities>, prices: Arc<Cache>) -> Self {
        let (api, objects) =
            (Api::new(settings.clone(), identities.clone()), Objects(S3::new(settings.clone(), identities)));
        Self { settings, api, objects, prices, watch: Watch::default() }
    }

    /// The same account in another region.
    fn in_region(&self, region: &str) -> Self {
        Self::with(Arc::new(self.settings.in_region(region.into())), self.api.identities.clone(), self.prices.clone())
    }
}

#[async_trait]
impl Provider for Aws {
    fn describe() -> Descriptor {
        use Capability as C;
        let machines = [C::STOP_INSTANCE, C::GPU, C::MACHINE_TYPE, C::SPOT, C::NODES, C::DISK_SIZE, C::IMAGE, C::IDLE];
        let jobs = [C::WRITE, C::SECRETS, C::TIME_LIMIT, C::COST_LIMIT, C::PLATFORM_LOG];
        Descriptor {
            name: "aws-sagemaker".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            summary: "Amazon SageMaker training jobs, with S3".into(),
            aliases: vec!["sagemaker".into(), "aws".into()],
            schemes: vec!["s3".into()],
            settings: settings::declared(),
            capabilities: Capabilities::of(C::INTERFACES.into_iter().chain(machines).chain(jobs))
                .lacking(C::TPU, "AWS has no TPUs"),
            gb_month_usd: Some(prices::S3_GB_MONTH_USD),
            pace: Pace { appear_secs: 60, ..Pace::default() },
            ..Descriptor::default()
        }
    }

    async fn open(opening: Opening) -> Result<Self> {
        farfit_http::warm_up();
        let settings = Arc::new(Settings::load(&opening.settings).await?);
        let prices = Arc::new(Cache::new(&opening.state_dir, prices::SOURCE));
        Ok(Self::with(settings.clone(), Arc::new(Identities::new(settings)), prices))
    }

    async fn account(&self) -> Result<Account> {
        Ok(Account { id: self.api.identities.account().await?, settings: self.settings.pinned() })
    }

    fn instance(&self) -> Option<&dyn Instance> {
        Some(self)
    }

    fn accelerator(&self) -> Option<&dyn Accelerator> {
        Some(self)
    }

    fn storage(&self) -> Option<&dyn Storage> {
        Some(&self.objects)
    }

    fn train(&self) -> Option<&dyn TrainDriver> {
        Some(self)
    }
}
