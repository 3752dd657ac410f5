//! The NVIDIA GPUs of this computer, as `nvidia-smi` reports them.

use std::io::ErrorKind;
use std::time::Duration;

use farfit_core::{Chips, Error, Hardware, Result};

const QUERY: [&str; 2] = ["--query-gpu=index,uuid,memory.total,memory.used,name", "--format=csv,noheader,nounits"];
/// A driver in trouble can make `nvidia-smi` hang.
const TIMEOUT: Duration = Duration::from_secs(8);

#[derive(Debug, Clone, PartialEq)]
pub struct Gpu {
    /// In PCI bus order.
    pub index: u32,
    pub uuid: String,
    pub name: String,
    pub memory_mib: Option<u64>,
    pub used_mib: u64,
}

impl Gpu {
    /// By whole words, so that `A10` is not an `A100` and `L4` not an `L40S`.
    pub fn is_a(&self, wanted: &Chips) -> bool {
        let words = |text: &str| text.split([' ', '-', '_']).map(str::to_ascii_uppercase).collect::<Vec<_>>();
        let own = words(&self.name);
        let has = |word: &String| own.contains(word) || own.windows(2).any(|pair| pair.concat() == *word);
        wanted.model.as_deref().is_none_or(|model| words(model).iter().all(has))
    }

    pub fn model(&self) -> String {
        self.name.trim_start_matches("NVIDIA ").to_ascii_uppercase()
    }
}

/// The GPUs that the user's `CUDA_VISIBLE_DEVICES` leaves visible.
pub async fn visible() -> Result<Vec<Gpu>> {
    let query = tokio::process::Command::new("nvidia-smi").args(QUERY).kill_on_drop(true).output();
    let broken = |why: String| {
        Error::other(format!("cannot list this computer's GPUs: {why}")).hint("mend the driver, or pass --nogpu")
    };
    let output = match tokio::time::timeout(TIMEOUT, query).await {
        Ok(Ok(output)) => output,
        Ok(Err(error)) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        Ok(Err(error)) => return Err(broken(format!("nvidia-smi: {error}"))),
        Err(_) => return Err(broken("nvidia-smi does not answer".into())),
    };
    let text = String::from_utf8_lossy(&output.stdout);
    match output.status.code() {
        Some(0) => Ok(only(parse(&text), std::env::var("CUDA_VISIBLE_DEVICES").ok().as_deref())),
        // No device was found, or no driver is loaded: the tool is installed on a computer without a GPU.
        Some(6 | 9) => Ok(Vec::new()),
        _ => Err(broken(format!("nvidia-smi says: {}", text.lines().next().unwrap_or("nothing")))),
    }
}

fn parse(table: &str) -> Vec<Gpu> {
    let row = |line: &str| {
        let [index, uuid, total, used, name] = line.splitn(5, ',').map(str::trim).collect::<Vec<_>>()[..] else {
            return None;
        };
        let (memory_mib, used_mib) = (total.parse().ok(), used.parse().unwrap_or(0));
        Some(Gpu { index: index.parse().ok()?, uuid: uuid.into(), name: name.into(), memory_mib, used_mib })
    };
    table.lines().filter_map(row).collect()
}

fn only(mut gpus: Vec<Gpu>, visible: Option<&str>) -> Vec<Gpu> {
    if let Some(list) = visible {
        let names =
            |gpu: &Gpu, id: &str| id.parse() == Ok(gpu.index) || id.starts_with("GPU-") && gpu.uuid.starts_with(id);
        gpus.retain(|gpu| list.split(',').any(|id| names(gpu, id.trim())));
    }
    gpus
}

/// What a request comes to on this computer. By default that is one GPU, if there is any.
pub async fn choose(hardware: &Hardware) -> Result<Option<(Chips, Vec<Gpu>)>> {
    if hardware.no_gpu {
        return Ok(None);
    }
    let all = visible().await?;
    let Some(wanted) = hardware.gpus.clone() else {
        return Ok((!all.is_empty()).then_some((Chips { count: 1, model: None }, all)));
    };
    let fitting: Vec<_> = all.iter().filter(|gpu| gpu.is_a(&wanted)).cloned().collect();
    if fitting.len() < wanted.count as usize {
        let names: Vec<_> = all.iter().map(|gpu| gpu.name.as_str()).collect();
        let has = if all.is_empty() { "no NVIDIA GPU".into() } else { names.join(", ") };
        return Err(Error::bad_input(format!("--gpu-spec {wanted} cannot be met: this computer has {has}"))
            .hint("change --gpu-spec, or choose another provider"));
    }
    Ok(Some((wanted, fitting)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str = "0, GPU-aa11, 81920, 4, NVIDIA A100-SXM4-80GB\n1, GPU-bb22, 23028, 0, NVIDIA A10\n\
                         2, GPU-cc33, [N/A], [N/A], NVIDIA GeForce RTX 4090\nWARNING: infoROM is corrupted\n";

    #[test]
    fn models_match_by_whole_words() {
        let matching = |spec| {
            let wanted = Chips::gpus(spec).unwrap();
            parse(TABLE).iter().filter(|gpu| gpu.is_a(&wanted)).map(|gpu| gpu.index).collect::<Vec<_>>()
        };
        assert_eq!(matching("1"), [0, 1, 2]);
        assert_eq!(matching("a10"), [1]);
        assert_eq!(matching("A100-80GB"), [0]);
        assert_eq!(matching("RTX4090"), [2]);
        assert!(matching("A100-40GB").is_empty());
    }

    #[test]
    fn the_users_own_choice_of_devices_is_kept() {
        let left = |list| only(parse(TABLE), Some(list)).iter().map(|gpu| gpu.index).collect::<Vec<_>>();
        assert_eq!(left("2, GPU-aa"), [0, 2]);
        assert!(left("").is_empty());
        assert!(left("-1").is_empty());
    }
}
