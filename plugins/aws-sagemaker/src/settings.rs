//! The provider's settings, completed from AWS's own files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use aws_types::os_shim_internal::{Env, Fs};
use farfit_core::SettingKind::{Flag, Integer, List, Table, Text};
use farfit_core::{Error, ErrorKind, Result, Setting, Value};
use serde::Deserialize;

/// Each service's name in a host name and a signature, and in `AWS_ENDPOINT_URL_*`.
const SERVICES: [(&str, &str); 8] = [
    ("sagemaker", "SAGEMAKER"),
    ("s3", "S3"),
    ("sts", "STS"),
    ("iam", "IAM"),
    ("logs", "CLOUDWATCH_LOGS"),
    ("ecr", "ECR"),
    ("ec2", "EC2"),
    ("pricing", "PRICING"),
];

pub fn declared() -> Vec<Setting> {
    let text = |key, help| Setting::new(key, Text, help);
    // The rest of the standard chain is declared so that the supervisor, which has no such variables, can use it.
    let variable = |key, name| text(key, "As in every AWS tool").from_variables(&[name]);
    let mut settings = vec![
        text("output_path", "The s3:// folder for code, logs and models").in_project(),
        text("role_name", "The execution role, by name or ARN").in_project(),
        text("region", "By default, the profile's")
            .from_variables(&["AWS_REGION", "AWS_DEFAULT_REGION"])
            .in_project()
            .on_machine(),
        text("train_instance_type", "Such as ml.g5.xlarge; by default, chosen from --gpu-spec").in_project(),
        Setting::new("train_instance_count", Integer, "The same as --nodes").in_project(),
        Setting::new("subnets", List, "Run in these subnets of your VPC").in_project(),
        Setting::new("security_groups", List, "The security groups in those subnets").in_project(),
        text("kms_key", "Encrypts objects and volumes").in_project().on_machine(),
        Setting::new("tags", Table, "Tags for jobs and notebook instances").in_project(),
        Setting::new("hyperparameters", Table, "For scripts that read SM_HPS or hyperparameters.json").in_project(),
        Setting::new(
            "secrets_may_remain",
            Flag,
            "Take --secret and --notify even if the bucket keeps them after their removal",
        )
        .default_to(false),
        text("profile", "A profile of your AWS files. It wins over keys in the environment"),
        text("endpoint", "One URL for all services").from_variables(&["AWS_ENDPOINT_URL"]).on_machine(),
        variable("default_profile", "AWS_PROFILE"),
        variable("config_file", "AWS_CONFIG_FILE"),
        variable("credentials_file", "AWS_SHARED_CREDENTIALS_FILE"),
        variable("access_key_id", "AWS_ACCESS_KEY_ID").secret(),
        variable("secret_access_key", "AWS_SECRET_ACCESS_KEY").secret(),
        variable("session_token", "AWS_SESSION_TOKEN").secret(),
        variable("web_identity_token_file", "AWS_WEB_IDENTITY_TOKEN_FILE"),
        variable("web_identity_role", "AWS_ROLE_ARN"),
        variable("container_credentials_path", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").secret(),
        variable("container_credentials_url", "AWS_CONTAINER_CREDENTIALS_FULL_URI").secret(),
        variable("container_token", "AWS_CONTAINER_AUTHORIZATION_TOKEN").secret(),
        variable("container_token_file", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
        variable("metadata_endpoint", "AWS_EC2_METADATA_SERVICE_ENDPOINT"),
        variable("metadata_disabled", "AWS_EC2_METADATA_DISABLED"),
        text("notebook_metadata", "The file that tells a notebook instance its name")
            .default_to("/opt/ml/metadata/resource-metadata.json"),
    ];
    settings.extend(SERVICES.map(|(service, name)| {
        let setting = Setting::new(&format!("endpoint_{service}"), Text, "The URL of one service");
        Setting { on_machine: service == "s3", ..setting.from_variables(&[&format!("AWS_ENDPOINT_URL_{name}")]) }
    }));
    settings
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub output_path: Option<String>,
    pub role_name: Option<String>,
    region: Option<String>,
    pub train_instance_type: Option<String>,
    pub train_instance_count: Option<u32>,
    pub subnets: Vec<String>,
    pub security_groups: Vec<String>,
    pub kms_key: Option<String>,
    pub tags: BTreeMap<String, String>,
    pub hyperparameters: BTreeMap<String, String>,
    pub secrets_may_remain: bool,
    pub profile: Option<String>,
    endpoint: Option<String>,
    default_profile: Option<String>,
    config_file: Option<PathBuf>,
    credentials_file: Option<PathBuf>,
    pub access_key_id: Option<String>,
    pub secret_access_key: Option<String>,
    pub session_token: Option<String>,
    pub web_identity_token_file: Option<PathBuf>,
    pub web_identity_role: Option<String>,
    pub container_credentials_path: Option<String>,
    pub container_credentials_url: Option<String>,
    pub container_token: Option<String>,
    pub container_token_file: Option<PathBuf>,
    pub metadata_endpoint: Option<String>,
    pub metadata_disabled: Option<String>,
    pub notebook_metadata: PathBuf,
    #[serde(flatten)]
    endpoints: BTreeMap<String, Value>,
    /// The chosen profile is in the files.
    #[serde(skip)]
    pub has_profile: bool,
}

/// Whether it can be part of a host name.
pub fn is_region(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

impl Settings {
    pub async fn load(given: &farfit_core::Settings) -> Result<Self> {
        let mut settings: Self = given.parse()?;
        for file in [&mut settings.config_file, &mut settings.credentials_file].into_iter().flatten() {
            let from_home = file.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
            *file = std::path::absolute(from_home.as_ref().unwrap_or(file))?;
        }
        let profiles =
            aws_config::profile::load(&Fs::real(), &Env::from_slice(&[]), &settings.profile_files(), None).await;
        let profiles = profiles.map_err(|error| {
            Error::new(ErrorKind::Auth, format!("cannot read your AWS files: {}", farfit_http::causes(&error)))
                .hint("mend that line of ~/.aws/config or ~/.aws/credentials")
        })?;
        if let Some(profile) = profiles.get_profile(settings.profile_name()) {
            settings.has_profile = true;
            let filled = |key| profile.get(key).filter(|value| !value.is_empty()).map(Into::into);
            settings.region = settings.region.or(filled("region"));
            settings.endpoint = settings.endpoint.or(filled("endpoint_url"));
        } else if settings.profile_name() != "default" {
            let known = profiles.profiles().collect::<Vec<_>>().join(", ");
            return Err(Error::bad_input(format!("there is no AWS profile `{}`", settings.profile_name())).hint(
                if known.is_empty() { "make one with `aws configure`".into() } else { format!("choose from {known}") },
            ));
        }
        // A project's file may set it.
        if !is_region(settings.region()) {
            return Err(
                Error::bad_input(format!("`{}` is not a region", settings.region())).hint("write it as in us-east-1")
            );
        }
        Ok(settings)
    }

    pub fn profile_name(&self) -> &str {
        self.profile.as_deref().or(self.default_profile.as_deref()).unwrap_or("default")
    }

    pub fn profile_files(&self) -> EnvConfigFiles {
        let usual = |name| std::env::home_dir().map(|home| home.join(".aws").join(name));
        let files = [
            (EnvConfigFileKind::Config, self.config_file.clone().or_else(|| usual("config"))),
            (EnvConfigFileKind::Credentials, self.credentials_file.clone().or_else(|| usual("credentials"))),
        ];
        // The SDK's own reader takes a byte-order mark for part of the first line.
        let text = |file: Option<PathBuf>| {
            encoding_rs::UTF_8
                .decode(&file.and_then(|file| std::fs::read(file).ok()).unwrap_or_default())
                .0
                .into_owned()
        };
        files
            .into_iter()
            .fold(EnvConfigFiles::builder(), |all, (kind, file)| all.with_contents(kind, text(file)))
            .build()
    }

    /// What was read from files or depends on the working directory, so that a later change does not move a job.
    pub fn pinned(&self) -> farfit_core::Settings {
        let path = |file: &Option<PathBuf>| file.as_ref().map(|file| file.display().to_string());
        let values = [
            ("region", self.region.clone()),
            ("endpoint", self.endpoint.clone()),
            ("config_file", path(&self.config_file)),
            ("credentials_file", path(&self.credentials_file)),
        ];
        farfit_core::Settings(values.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))).collect())
    }

    /// Machines are never made, or looked for, in a region that nobody chose.
    pub fn require_region(&self) -> Result<()> {
        let unset = || Error::bad_input("no AWS region is set").hint("pass --config.region=REGION, or set AWS_REGION");
        self.region.as_ref().map(drop).ok_or_else(unset)
    }

    pub fn in_region(&self, region: String) -> Self {
        Self { region: Some(region), ..self.clone() }
    }

    /// With none set, the one that global calls go to.
    pub fn region(&self) -> &str {
        self.region.as_deref().unwrap_or("us-east-1")
    }

    pub fn partition(&self) -> &str {
        match self.region() {
            region if region.starts_with("cn-") => "aws-cn",
            region if region.starts_with("us-gov-") => "aws-us-gov",
            _ => "aws",
        }
    }

    pub fn domain(&self) -> &str {
        if self.partition() == "aws-cn" { "amazonaws.com.cn" } else { "amazonaws.com" }
    }

    /// AWS's own price list knows one partition, and whoever sets another service's URL does not mean AWS.
    pub fn has_price_list(&self) -> bool {
        let is_aws = self.partition() == "aws" && SERVICES.iter().all(|(service, _)| self.endpoint(service).is_none());
        is_aws || self.endpoint("pricing").is_some()
    }

    /// The URL that the user set for a service.
    pub fn endpoint(&self, service: &str) -> Option<&str> {
        let own = self.endpoints.get(&format!("endpoint_{service}")).and_then(Value::as_str);
        own.or(self.endpoint.as_deref()).map(|url| url.trim_end_matches('/'))
    }
}
