//! A provider that runs jobs on this computer, and misbehaves to order.
//!
//! It takes its name from its file, and some names change what it is: see [`describe`] and [`Unruly::describe`].
//! The setting `fault`, as in `plan:panic`, spoils one operation.

use std::sync::LazyLock;

use abi_stable::prefix_type::PrefixTypeTrait;
use abi_stable::std_types::RString;
use farfit_core::boundary::abi::{self, FfiFuture, Functions, Message, Reply, Table};
use farfit_core::boundary::export::library_table;
use farfit_core::process::ProcessRuns;
use farfit_core::*;

static HONEST: LazyLock<Table> = LazyLock::new(library_table::<Unruly>);

abi::export_table!(Table, || {
    Functions { describe, open: HONEST.open(), call, release: HONEST.release() }.leak_into_prefix()
});

/// The stem of the file that this code was loaded from.
static NAME: LazyLock<String> = LazyLock::new(|| {
    let holds_this_code = |line: &&str| {
        let bound = |index| usize::from_str_radix(line.split(['-', ' ']).nth(index).unwrap(), 16).unwrap();
        (bound(0)..bound(1)).contains(&(describe as *const () as usize))
    };
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    maps.lines().find(holds_this_code).unwrap().rsplit('/').next().unwrap().split('.').next().unwrap().into()
});

extern "C" fn describe() -> Reply {
    match NAME.as_str() {
        "aborts" => std::process::abort(),
        "hangs" => loop {
            std::thread::park();
        },
        "babbles" => nonsense(),
        _ => as_another_version(HONEST.describe()()),
    }
}

extern "C" fn call(handle: u64, operation: RString, mut request: Message) -> FfiFuture<Reply> {
    if *NAME == "older" {
        // To a plugin from before an option was added, its name is just some word.
        let json = String::from_utf8_lossy(request.json.as_ref()).replace("max_cost_usd", "spending_limit");
        request.json = json.into_bytes().into();
    }
    let reply = HONEST.call()(handle, operation, request);
    FfiFuture::new(async move {
        let reply = reply.await;
        let babbles =
            reply.as_ref().err().into_option().is_some_and(|error| error.as_ref().windows(6).any(|w| w == b"babble"));
        if babbles { nonsense() } else { as_another_version(reply) }
    })
}

fn nonsense() -> Reply {
    Reply::ROk(Message { json: b"\xff<html>".to_vec().into(), data: Vec::new().into() })
}

/// A newer `core` sends fields that this one lacks, and an older one lacks some.
fn as_another_version(reply: Reply) -> Reply {
    fn rewrite(value: &mut Value) {
        match (value, NAME.as_str()) {
            (Value::Array(items), _) => items.iter_mut().for_each(rewrite),
            (Value::Object(fields), "older") => fields.retain(|key, value| !value.is_null() && key != "other_drivers"),
            (Value::Object(fields), "newer") if !fields.contains_key("seated") => {
                fields.insert("added_later".into(), json!({"nested": [1]}));
                if let Some(Value::Array(has)) = fields.get_mut("capabilities").and_then(|all| all.get_mut("has")) {
                    has.push("teleport".into());
                }
                if let Some(state) = fields.get_mut("state").filter(|state| *state == "running") {
                    *state = "warming_up".into();
                }
            }
            _ => {}
        }
    }
    reply.map(|message| {
        let mut value = serde_json::from_slice(message.json.as_ref()).unwrap();
        rewrite(&mut value);
        Message { json: value.to_string().into_bytes().into(), ..message }
    })
}

struct Unruly {
    fault: String,
    driver: Option<String>,
    runs: ProcessRuns,
}

struct ReportsDrop;

impl Drop for ReportsDrop {
    fn drop(&mut self) {
        log::warn!("the call was dropped");
    }
}

impl Unruly {
    async fn misbehave(&self, operation: &str) -> Result<()> {
        match self.fault.strip_prefix(operation).unwrap_or_default() {
            ":panic" => panic!("on purpose"),
            ":hang" => {
                let _reports = ReportsDrop;
                std::future::pending().await
            }
            ":block" => loop {
                std::thread::park();
            },
            ":babble" => Err(Error::other("babble")),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Provider for Unruly {
    fn describe() -> Descriptor {
        assert!(*NAME != "panics", "on purpose");
        let usual = [Capability::TRAIN, Capability::TIME_LIMIT, Capability::COST_LIMIT];
        let with = |extra| Capabilities::of(usual.clone().into_iter().chain([extra]));
        Descriptor {
            name: NAME.clone(),
            aliases: vec!["shared".into()],
            settings: vec![
                Setting::new("fault", SettingKind::Text, "What to spoil").in_project(),
                Setting::new("endpoint", SettingKind::Text, "Not for projects"),
            ],
            capabilities: with(if *NAME == "with-tpu" { Capability::TPU } else { Capability::GPU }),
            other_drivers: vec![Driver {
                name: "managed".into(),
                aliases: Vec::new(),
                capabilities: with(Capability::SPOT),
            }],
            free: *NAME != "billed",
            same_machine: true,
            pace: Pace::IMMEDIATE,
            ..Descriptor::default()
        }
    }

    async fn open(opening: Opening) -> Result<Self> {
        let fault = opening.settings.get("fault").and_then(Value::as_str).unwrap_or_default().into();
        Ok(Self { fault, driver: opening.driver, runs: ProcessRuns::new(opening.state_dir) })
    }

    fn train(&self) -> Option<&dyn TrainDriver> {
        Some(self)
    }
}

#[async_trait]
impl TrainDriver for Unruly {
    async fn plan(&self, _: JobRequest) -> Result<Plan> {
        self.misbehave("plan").await?;
        let hourly_usd = Some(if *NAME == "billed" { 3600.0 } else { 0.0 });
        Ok(Plan { machine: self.driver.clone().unwrap_or(NAME.clone()), hourly_usd, ..Plan::default() })
    }

    async fn submit(&self, submission: Submission) -> Result<()> {
        self.misbehave("before-submit").await?;
        self.runs.start(&submission, &submission.runner.command(|file| file.location.to_string()))?;
        self.misbehave("submit").await
    }

    async fn observe(&self, runs: Vec<Run>) -> Result<Vec<Observation>> {
        self.misbehave("observe").await?;
        let forgetful = self.fault == "observe:forget";
        Ok(runs.iter().map(|run| if forgetful { RunState::Absent.into() } else { self.runs.observe(run) }).collect())
    }

    async fn stop(&self, run: Run) -> Result<Removal> {
        Ok(self.runs.stop(&run))
    }

    async fn destroy(&self, run: Run) -> Result<Removal> {
        self.runs.destroy(&run)
    }

    async fn list_owned(&self, owner: String) -> Result<Owned> {
        self.runs.list_owned(&owner)
    }
}
