//! The accelerators that the machine this code runs on really has.

use std::path::PathBuf;
use std::time::Duration;

use crate::{Detected, Hardware};

async fn nvidia_smi(args: &[&str]) -> Option<String> {
    let asked = tokio::process::Command::new("nvidia-smi").args(args).kill_on_drop(true).output();
    let output = tokio::time::timeout(Duration::from_secs(60), asked).await.ok()?.ok()?;
    Some(String::from_utf8_lossy(&output.stdout).into())
}

/// Their names, as in `NVIDIA L4`. None without a working driver.
pub async fn gpus() -> Vec<String> {
    let name = |line: &str| Some(line.strip_prefix("GPU ")?.split_once(": ")?.1.split(" (UUID").next()?.to_owned());
    nvidia_smi(&["--list-gpus"]).await.unwrap_or_default().lines().filter_map(name).collect()
}

/// Whether any has computed in the last moment. `None` if the driver does not tell.
pub async fn gpus_are_busy() -> Option<bool> {
    let listed = nvidia_smi(&["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]).await?;
    let percents: Vec<u32> = listed.lines().map(|line| line.trim().parse().ok()).collect::<Option<_>>()?;
    percents.into_iter().max().map(|most| most > 0)
}

/// [`gpus`], as [`Accelerator::detect`](crate::Accelerator::detect) answers.
pub async fn detect_gpus() -> Option<Detected> {
    let all = gpus().await;
    let (generation, chips) = (all.first()?.clone(), all.len() as u32);
    Some(Detected {
        accelerator_type: format!("{chips} x {generation}"),
        generation,
        chips,
        workers: 1,
        ..Detected::default()
    })
}

/// For a GPU that is older than Turing: the first PyTorch on PyPI that has no code for it.
pub fn first_pytorch_without(model: &str) -> Option<&'static str> {
    match model {
        "P4" | "P40" | "P100" => Some("2.8"),
        "V100" => Some("2.11"),
        _ => None,
    }
}

/// The device files of TPUs: `/dev/accelN` up to v4, and `/dev/vfio/N` since.
pub fn tpu_device_files() -> Vec<PathBuf> {
    let numbered = |(folder, prefix): (&str, &'static str)| {
        let is_one = move |name: &str| name.strip_prefix(prefix).is_some_and(|number| number.parse::<u32>().is_ok());
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter(move |entry| entry.file_name().to_str().is_some_and(is_one)).map(|entry| entry.path())
    };
    [("/dev", "accel"), ("/dev/vfio", "")].into_iter().flat_map(numbered).collect()
}

pub fn tpu_devices() -> usize {
    tpu_device_files().len()
}

/// What this machine lacks of the accelerators that were planned for it, in words.
pub async fn missing(planned: &Hardware) -> Option<String> {
    if let Some(promised) = &planned.gpus {
        let found = gpus().await.len();
        if found < promised.count as usize {
            return Some(format!("the machine should have {promised} GPUs, and nvidia-smi shows {found}"));
        }
    }
    let promised = planned.tpus.as_ref().filter(|_| tpu_devices() == 0)?;
    Some(format!("the machine should be part of a {promised} TPU, and has no TPU device"))
}
