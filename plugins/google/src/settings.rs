//! The settings, completed from gcloud's files, the credentials and the machine.

use std::path::{Path, PathBuf};

use configparser::ini::Ini;
use farfit_core::SettingKind::{Flag, Integer, List, Text};
use farfit_core::{Context, Error, Location, Opening, Result, Setting};
use farfit_vm::Limits;
use serde::Deserialize;

use crate::credentials::KeyFile;
use crate::metadata::Metadata;

/// Stands for the project in a dry run.
const NO_PROJECT: &str = "your-project";

pub fn declared() -> Vec<Setting> {
    let text = |key, help| Setting::new(key, Text, help);
    let flag = |key, default: bool, help| Setting::new(key, Flag, help).default_to(default);
    let settings = [
        text("project", "The project that is billed; by default, gcloud's or that of the credentials")
            .from_variables(&["CLOUDSDK_CORE_PROJECT", "GOOGLE_CLOUD_PROJECT"])
            .in_project()
            .on_machine(),
        text("zone", "By default, gcloud's, or else one that has the hardware")
            .from_variables(&["CLOUDSDK_COMPUTE_ZONE"])
            .in_project(),
        text("region", "Any zone of this region that has the hardware")
            .from_variables(&["CLOUDSDK_COMPUTE_REGION"])
            .in_project(),
        Setting::new("zones", List, "Zones to try in turn when one has no room, unless `zone` or `region` is set")
            .in_project()
            .on_machine(),
        Setting::new("regions", List, "The same, with regions").in_project().on_machine(),
        text("bucket", "For code, logs and models, as NAME or gs://NAME/FOLDER; by default, farfit-PROJECT-REGION")
            .in_project()
            .on_machine(),
        text("provisioning", "`reserved` to use a reservation, or `preemptible` for the older kind of spot")
            .in_project(),
        text("reservation", "The name of the reservation to use").in_project(),
        flag("queued", false, "Wait for a TPU in Google's queue").in_project(),
        Setting::new("queue_timeout_secs", Integer, "How long to wait there").default_to(6 * 3600).in_project(),
        text("runtime_version", "A TPU's software; by default, that of its generation").in_project(),
        Setting::new("workers", Integer, "The machines in a TPU of a type that farfit does not know").in_project(),
        text("boot_image", "A VM's image, as projects/P/global/images/NAME or .../images/family/NAME").in_project(),
        text("network", "The VPC network").in_project(),
        text("subnetwork", "A subnetwork of it, by name or path").in_project(),
        flag("external_ip", true, "Without one, the subnetwork needs Private Google Access, and NAT for pip")
            .must_match(),
        flag("os_login", false, "Log in to kept accelerators through OS Login, where your organisation requires it"),
        text("service_account", "The machines' identity; by default, Compute Engine's").must_match(),
        flag("check_service_account", true, "Turn it off if its roles come from a group, a folder or the organisation"),
        flag("secrets_may_remain", false, "Take --secret and --notify even if `bucket` keeps them after their removal"),
        text("credentials_file", "By default, the application default credentials")
            .from_variables(&["GOOGLE_APPLICATION_CREDENTIALS"]),
        text("access_token", "Used in place of any other credentials")
            .from_variables(&["CLOUDSDK_AUTH_ACCESS_TOKEN"])
            .secret(),
        text("gcloud_folder", "Where gcloud keeps its files").from_variables(&["CLOUDSDK_CONFIG"]),
        text("gcloud_configuration", "By default, the active one").from_variables(&["CLOUDSDK_ACTIVE_CONFIG_NAME"]),
        text("endpoint", "In place of https://{service}.googleapis.com").on_machine(),
        text("metadata_host", "The metadata server of this machine").from_variables(&["GCE_METADATA_HOST"]),
    ];
    settings.into_iter().chain(Limits::settings()).collect()
}

#[derive(Deserialize)]
pub struct Settings {
    project: Option<String>,
    pub zone: Option<String>,
    region: Option<String>,
    #[serde(default)]
    zones: Vec<String>,
    #[serde(default)]
    regions: Vec<String>,
    pub bucket: Option<String>,
    pub provisioning: Option<String>,
    pub reservation: Option<String>,
    pub queued: bool,
    pub queue_timeout_secs: u64,
    pub runtime_version: Option<String>,
    pub workers: Option<u32>,
    pub boot_image: Option<String>,
    pub network: Option<String>,
    pub subnetwork: Option<String>,
    pub external_ip: bool,
    pub os_login: bool,
    pub service_account: Option<String>,
    pub check_service_account: bool,
    pub secrets_may_remain: bool,
    pub(crate) credentials_file: Option<PathBuf>,
    pub(crate) access_token: Option<String>,
    gcloud_folder: Option<PathBuf>,
    gcloud_configuration: Option<String>,
    endpoint: Option<String>,
    metadata_host: Option<String>,
    #[serde(flatten)]
    pub limits: Limits,
    /// Only where there is evidence of one.
    #[serde(skip)]
    pub(crate) metadata: Option<Metadata>,
    /// Without a login, gcloud would take a second to say so, and might ask the metadata address.
    #[serde(skip)]
    pub(crate) has_gcloud_login: bool,
}

/// A file's text, whatever its byte-order mark.
pub fn read_text(path: &Path) -> std::io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&std::fs::read(path)?).0.into_owned())
}

pub fn region_of(zone: &str) -> &str {
    zone.rsplit_once('-').map_or(zone, |(region, _)| region)
}

/// Refuses what would change the meaning of a URL. A project's file may be the source.
pub fn check_word(what: &str, value: &str) -> Result<()> {
    let is_word = value.starts_with(|c: char| c.is_ascii_alphanumeric())
        && value.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_.:@".contains(c));
    let refusal =
        || Error::bad_input(format!("`{value}` cannot be the {what}")).hint("write it as Google does, in lower case");
    is_word.then_some(()).ok_or_else(refusal)
}

impl Settings {
    pub async fn load(opening: &Opening) -> Result<Self> {
        let mut settings: Self = opening.settings.parse()?;
        settings.metadata = Metadata::detect(settings.metadata_host.as_deref(), opening.on_machine);
        if opening.on_machine {
            // An image's own credentials are not the job's.
            (settings.credentials_file, settings.access_token) = (None, None);
        } else {
            settings.read_gcloud_files()?;
        }
        if settings.project.is_none() {
            let key = settings.credentials_file.as_deref().and_then(|file| KeyFile::read(file).ok());
            settings.project = key.and_then(|key| key.project());
        }
        if let (None, Some(metadata)) = (&settings.project, &settings.metadata) {
            settings.project = metadata.text("project/project-id").await.ok();
        }
        settings.check().map(|()| settings)
    }

    fn read_gcloud_files(&mut self) -> Result<()> {
        let home = std::env::home_dir().unwrap_or_default();
        let folder = self.gcloud_folder.clone().unwrap_or_else(|| home.join(".config/gcloud"));
        let given = self
            .credentials_file
            .as_ref()
            .map(|file| file.strip_prefix("~").map_or(file.clone(), |rest| home.join(rest)));
        let default = Some(folder.join("application_default_credentials.json")).filter(|file| file.exists());
        self.credentials_file = given.or(default).map(std::path::absolute).transpose()?;

        let active = self.gcloud_configuration.clone().or(read_text(&folder.join("active_config")).ok());
        let path = folder.join(format!("configurations/config_{}", active.as_deref().unwrap_or("default").trim()));
        let mut file = Ini::new();
        let read = file.read(read_text(&path).unwrap_or_default());
        read.map_err(|why| Error::bad_input(why).hint("mend that file")).context(|| path.display())?;
        let get = |section, key| file.get(section, key).filter(|value| !value.is_empty());
        self.project = self.project.take().or(get("core", "project"));
        let names_login = |name: &str| name == "CLOUDSDK_CORE_ACCOUNT" || name.starts_with("CLOUDSDK_AUTH_");
        self.has_gcloud_login = get("core", "account").is_some()
            || file.get_map_ref().contains_key("auth")
            || std::env::vars_os().any(|(name, value)| !value.is_empty() && name.to_str().is_some_and(names_login));
        if self.zone.is_none() && self.region.is_none() && self.places().is_empty() {
            self.zone = get("compute", "zone");
            self.region = get("compute", "region").filter(|_| self.zone.is_none());
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        let words = [
            ("project", &self.project),
            ("zone", &self.zone),
            ("runtime version", &self.runtime_version),
            ("reservation", &self.reservation),
            ("service account", &self.service_account),
        ];
        let mut problems: Vec<_> =
            words.iter().filter_map(|(what, value)| check_word(what, value.as_ref()?).err()).collect();
        problems.extend(
            self.boot_image
                .iter()
                .flat_map(|path| path.split('/'))
                .find_map(|part| check_word("part of an image's path", part).err()),
        );
        // A region becomes part of host names.
        let has_parts = |text: &str, count| {
            let is_part =
                |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
            text.split('-').count() == count && text.split('-').all(is_part)
        };
        let refuse = |what: &str, value: &str, example: &str| {
            Error::bad_input(format!("`{value}` is not a {what}")).hint(format!("write it as in {example}"))
        };
        problems.extend(
            self.zone
                .iter()
                .chain(&self.zones)
                .filter(|zone| !has_parts(zone, 3))
                .map(|zone| refuse("zone", zone, "us-central1-a")),
        );
        problems.extend(
            self.region
                .iter()
                .chain(&self.regions)
                .filter(|own| !has_parts(own, 2))
                .map(|own| refuse("region", own, "us-central1")),
        );
        if let (Some(zone), Some(region), true) = (&self.zone, &self.region, problems.is_empty())
            && region_of(zone) != region
        {
            problems
                .push(Error::bad_input(format!("the zone {zone} is not in the region {region}")).hint("set only one"));
        }
        Error::all(problems)
    }

    /// What was read from files, so that a later change there does not move a job.
    pub fn pinned(&self) -> farfit_core::Settings {
        let file = self.credentials_file.as_ref().map(|file| file.display().to_string());
        let values = [
            ("project", self.project.clone()),
            ("zone", self.zone.clone()),
            ("region", self.region.clone()),
            ("credentials_file", file),
        ];
        farfit_core::Settings(values.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))).collect())
    }

    pub fn project(&self) -> Result<&str> {
        self.project.as_deref().ok_or_else(|| {
            Error::bad_input("no Google Cloud project is set")
                .hint("pass --config.project=ID, or set `project` under [providers.gcp]")
        })
    }

    /// For what is only shown, or is checked before it is used.
    pub fn project_or_placeholder(&self) -> &str {
        self.project.as_deref().unwrap_or(NO_PROJECT)
    }

    /// What the host may try in turn. A zone or region that is set is binding.
    pub fn places(&self) -> Vec<String> {
        let is_free = self.zone.is_none() && self.region.is_none();
        self.zones.iter().chain(&self.regions).filter(|_| is_free).cloned().collect()
    }

    /// The zone and the region that a machine is bound to, given the `place` that the host has chosen.
    pub fn bounds(&self, place: Option<&str>) -> (Option<String>, Option<String>) {
        match place.map(Into::into).or(self.places().into_iter().next()) {
            Some(zone) if self.zones.contains(&zone) => (Some(zone), None),
            Some(region) => (None, Some(region)),
            None => (self.zone.clone(), self.region.clone()),
        }
    }

    /// The region that is set, or that of the zone that is.
    pub fn region(&self) -> Option<String> {
        let (zone, region) = self.bounds(None);
        zone.map(|zone| region_of(&zone).into()).or(region)
    }

    /// Of the store of jobs that run in `region`. One that may move keeps the store of its first place.
    pub fn store_region<'a>(&'a self, region: &'a str) -> &'a str {
        self.zones.first().map(|zone| region_of(zone)).or(self.regions.first().map(String::as_str)).unwrap_or(region)
    }

    /// Without a closing slash.
    pub fn base_url(&self, service: &str) -> String {
        match self.endpoint.as_deref().map(|url| url.trim_end_matches('/')) {
            None => format!("https://{service}.googleapis.com"),
            Some(url) if url.contains("{service}") => url.replace("{service}", service),
            Some(url) => format!("{url}/{service}"),
        }
    }

    /// The store of jobs that run in `region`.
    pub fn store(&self, region: &str) -> Result<Location> {
        let region = self.store_region(region);
        // A bucket's name has at most 63 characters, and a dot only if its owner has that domain.
        let project = self.project_or_placeholder().replace(['.', ':'], "-").replace("goog", "g");
        let default = format!("farfit-{}-{region}", &project[project.len().saturating_sub(30)..]);
        let text = self.bucket.as_deref().unwrap_or(&default);
        let location = Location::parse(&format!("gs://{}", text.strip_prefix("gs://").unwrap_or(text)), "/".as_ref())?;
        check_word("bucket", location.bucket_and_key().unwrap_or_default().0)?;
        if location.as_str()["gs://".len()..].contains("://") {
            return Err(
                Error::bad_input(format!("the bucket `{text}` is not in Cloud Storage")).hint("write gs://NAME")
            );
        }
        Ok(location)
    }
}
