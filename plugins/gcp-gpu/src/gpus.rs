//! Google's GPUs, and the machine types that hold them. Any other machine type passes through.

use farfit_core::accelerators::first_pytorch_without;
use farfit_core::{Chips, Error, Hardware, JobRequest, Result};
use farfit_google::{check_word, tpus};

pub const PRICE_SOURCE: &str = "Google's on-demand list prices as its users report them, January 2027";
pub const USUAL_ZONE: &str = "us-central1-a";
const PRICED_REGION: &str = "us-central1";
const DEFAULT_MODEL: &str = "L4";
const CPU_MACHINE: &str = "n2-standard-4";
const N1_CORE_USD: f64 = 0.0475;

const RETIRED_MODELS: [&str; 2] = ["K80", "P100"];

pub struct Gpu {
    pub model: &'static str,
    aliases: &'static [&'static str],
    /// Compute Engine's name for it.
    pub name: &'static str,
    pub memory_gb: u32,
    /// The billing catalog's.
    pub catalog_name: &'static str,
    holder: Holder,
}

enum Holder {
    /// Attached to an N1 machine: the counts, the cores chosen and the most allowed for each GPU, and its price.
    N1 { counts: &'static [u32], cores: (u32, u32), usd: f64 },
    /// Part of these machine types, with their counts and prices. The first of a count is chosen.
    Types(&'static [(&'static str, u32, Option<f64>)]),
}

#[rustfmt::skip]
pub const GPUS: [Gpu; 11] = [
    Gpu { model: "L4", aliases: &[], name: "nvidia-l4", memory_gb: 24,
        catalog_name: "Nvidia L4 GPU", holder: Holder::Types(&[
        ("g2-standard-4", 1, Some(0.707)), ("g2-standard-8", 1, Some(0.854)), ("g2-standard-12", 1, Some(1.0)),
        ("g2-standard-16", 1, Some(1.147)), ("g2-standard-32", 1, Some(1.734)), ("g2-standard-24", 2, Some(2.001)),
        ("g2-standard-48", 4, Some(4.002)), ("g2-standard-96", 8, Some(8.003)),
    ]) },
    Gpu { model: "T4", aliases: &[], name: "nvidia-tesla-t4", memory_gb: 16,
        catalog_name: "Nvidia Tesla T4 GPU", holder: Holder::N1 { counts: &[1, 2, 4], cores: (4, 48), usd: 0.35 } },
    Gpu { model: "P4", aliases: &[], name: "nvidia-tesla-p4", memory_gb: 8,
        catalog_name: "Nvidia Tesla P4 GPU", holder: Holder::N1 { counts: &[1, 2, 4], cores: (4, 24), usd: 0.60 } },
    Gpu { model: "V100", aliases: &[], name: "nvidia-tesla-v100", memory_gb: 16,
        catalog_name: "Nvidia Tesla V100 GPU", holder: Holder::N1 { counts: &[1, 2, 4, 8], cores: (8, 12), usd: 2.48 } },
    Gpu { model: "A100", aliases: &["A100-40GB"], name: "nvidia-tesla-a100", memory_gb: 40,
        catalog_name: "Nvidia Tesla A100 GPU", holder: Holder::Types(&[
        ("a2-highgpu-1g", 1, Some(3.673)), ("a2-highgpu-2g", 2, Some(7.347)), ("a2-highgpu-4g", 4, Some(14.694)),
        ("a2-highgpu-8g", 8, Some(29.387)), ("a2-megagpu-16g", 16, None),
    ]) },
    Gpu { model: "A100-80GB", aliases: &[], name: "nvidia-a100-80gb", memory_gb: 80,
        catalog_name: "Nvidia Tesla A100 80GB GPU", holder: Holder::Types(&[
        ("a2-ultragpu-1g", 1, Some(5.069)), ("a2-ultragpu-2g", 2, Some(10.138)), ("a2-ultragpu-4g", 4, Some(20.275)),
        ("a2-ultragpu-8g", 8, Some(40.55)),
    ]) },
    Gpu { model: "RTX-PRO-6000", aliases: &["RTXPRO6000"], name: "nvidia-rtx-pro-6000", memory_gb: 96,
        catalog_name: "RTX 6000 96GB", holder: Holder::Types(&[
        ("g4-standard-48", 1, Some(4.5)), ("g4-standard-96", 2, Some(9.0)), ("g4-standard-192", 4, Some(18.0)),
        ("g4-standard-384", 8, Some(36.0)),
    ]) },
    Gpu { model: "H100", aliases: &["H100-80GB"], name: "nvidia-h100-80gb", memory_gb: 80,
        catalog_name: "Nvidia H100 80GB GPU", holder: Holder::Types(&[
        ("a3-highgpu-1g", 1, None), ("a3-highgpu-2g", 2, None), ("a3-highgpu-4g", 4, None),
        ("a3-highgpu-8g", 8, Some(88.49)),
    ]) },
    Gpu { model: "H100-MEGA", aliases: &["H100"], name: "nvidia-h100-mega-80gb", memory_gb: 80,
        catalog_name: "Nvidia H100 80GB Mega GPU", holder: Holder::Types(&[("a3-megagpu-8g", 8, None)]) },
    Gpu { model: "H200", aliases: &[], name: "nvidia-h200-141gb", memory_gb: 141,
        catalog_name: "H200 141GB GPU", holder: Holder::Types(&[("a3-ultragpu-8g", 8, None)]) },
    Gpu { model: "B200", aliases: &[], name: "nvidia-b200", memory_gb: 180,
        catalog_name: "A4 Nvidia B200 (1 gpu slice)", holder: Holder::Types(&[("a4-highgpu-8g", 8, None)]) },
];

/// A machine type with its GPUs.
#[derive(Clone)]
pub struct Machine {
    pub machine_type: String,
    pub gpus: Option<Chips>,
    pub gpu: Option<&'static Gpu>,
}

impl Gpu {
    fn is(&self, model: &str) -> bool {
        let model = model.replace([' ', '_'], "-");
        let model = model.trim_start_matches("NVIDIA-").trim_start_matches("TESLA-");
        self.model == model || self.aliases.contains(&model)
    }

    /// In the order of choice.
    pub fn machines(&'static self) -> Vec<Machine> {
        match self.holder {
            Holder::N1 { counts, cores, .. } => {
                counts.iter().map(|count| self.on(format!("n1-standard-{}", cores.0 * count), *count)).collect()
            }
            Holder::Types(types) => types.iter().map(|(name, count, _)| self.on((*name).into(), *count)).collect(),
        }
    }

    fn on(&'static self, machine_type: String, count: u32) -> Machine {
        Machine { machine_type, gpus: Some(Chips { count, model: Some(self.model.into()) }), gpu: Some(self) }
    }
}

fn n1_cores(machine_type: &str) -> Option<u32> {
    machine_type.strip_prefix("n1-")?.split('-').nth(1)?.parse().ok()
}

impl Machine {
    /// `attached` is what Compute lists beside the machine type.
    pub fn of(machine_type: &str, attached: Option<(&str, u32)>) -> Self {
        let by_name = attached
            .and_then(|(name, count)| Some(GPUS.iter().find(|gpu| gpu.name == name)?.on(machine_type.into(), count)));
        let bundled = || {
            GPUS.iter()
                .flat_map(Gpu::machines)
                .find(|known| known.machine_type == machine_type && known.attached().is_none())
        };
        by_name.or_else(bundled).unwrap_or_else(|| {
            // A family that is not listed is taken to have a GPU if it is named as those that have are.
            let gpus = machine_type.starts_with(['a', 'g']).then_some(Chips { count: 1, model: None });
            Self { machine_type: machine_type.into(), gpus, gpu: None }
        })
    }

    pub fn choose(hardware: &Hardware) -> Result<Self> {
        let default = Chips { count: 1, model: Some(DEFAULT_MODEL.into()) };
        match (hardware.machine_type.as_deref(), &hardware.gpus) {
            (Some(name), gpus) => Self::named(name, gpus.as_ref(), hardware.no_gpu),
            (None, None) if hardware.no_gpu => Ok(Self::of(CPU_MACHINE, None)),
            (None, gpus) => Ok(Self::having(gpus.as_ref().unwrap_or(&default))?.swap_remove(0)),
        }
    }

    /// Never empty.
    fn having(wanted: &Chips) -> Result<Vec<Self>> {
        let is_retired = |model: &&String| RETIRED_MODELS.iter().any(|retired| model.ends_with(retired));
        if let Some(model) = wanted.model.as_ref().filter(is_retired) {
            return Err(Error::bad_input(format!("Google has retired the {model}")).hint("choose an L4 or a V100"));
        }
        let models = GPUS.iter().filter(|gpu| wanted.model.as_ref().is_none_or(|model| gpu.is(model)));
        let (fitting, others): (Vec<_>, Vec<_>) =
            models.flat_map(Gpu::machines).partition(|machine| machine.count() == wanted.count);
        if !fitting.is_empty() {
            return Ok(fitting);
        }
        let mut counts: Vec<_> = others.iter().map(Self::count).collect();
        counts.sort();
        counts.dedup();
        let counts: Vec<_> = counts.into_iter().map(|count| Chips { count, ..wanted.clone() }.to_string()).collect();
        let hint = match counts.join(", ") {
            none if none.is_empty() => {
                format!("choose from {}; for a newer one, add its --machine-type", GPUS.map(|gpu| gpu.model).join(", "))
            }
            some => format!("choose from {some}"),
        };
        Err(Error::bad_input(format!("Google has no machine with {wanted} GPUs")).hint(hint))
    }

    fn named(name: &str, wanted: Option<&Chips>, no_gpu: bool) -> Result<Self> {
        check_word("machine type", name)?;
        let (own, refuse) =
            (Self::of(name, None), |why: &str, hint: &str| Err(Error::bad_input(format!("{name} {why}")).hint(hint)));
        if tpus::is_tpu(name) {
            return refuse("is a TPU", "use -p gcp-tpu, or --tpu-spec");
        } else if ["a4x-", "t2a-", "c4a-", "n4a-"].iter().any(|family| name.starts_with(family)) {
            return refuse("has Arm processors, and farfit's runner is for x86-64", "choose another machine type");
        } else if no_gpu && own.gpus.is_some() {
            return refuse("has GPUs", "leave out --nogpu or --machine-type");
        }
        let Some(wanted) = wanted else { return Ok(own) };
        if own.gpu.is_none() && own.gpus.is_some() {
            return Ok(Self { gpus: Some(wanted.clone()), ..own });
        }
        let fitting = Self::having(wanted)?;
        let takes = |machine: &&Self| match machine.gpu.map(|gpu| &gpu.holder) {
            Some(Holder::N1 { cores, .. }) => n1_cores(name).is_some_and(|own| own <= cores.1 * wanted.count),
            _ => machine.machine_type == name,
        };
        let choices: Vec<_> = fitting.iter().map(|machine| machine.machine_type.as_str()).collect();
        match fitting.iter().find(takes) {
            Some(machine) => Ok(Self { machine_type: name.into(), ..machine.clone() }),
            None => refuse(
                &format!("cannot have {wanted} GPUs"),
                &format!("leave out --machine-type, or choose {}", choices.join(", ")),
            ),
        }
    }

    pub fn count(&self) -> u32 {
        self.gpus.as_ref().map_or(0, |gpus| gpus.count)
    }

    /// Only N1 machines are told their GPUs.
    pub fn attached(&self) -> Option<(String, u32)> {
        self.gpu.filter(|gpu| matches!(gpu.holder, Holder::N1 { .. })).map(|gpu| (gpu.name.into(), self.count()))
    }

    fn as_old(&self) -> Option<(&'static str, &'static str)> {
        self.gpu.and_then(|gpu| Some((gpu.model, first_pytorch_without(gpu.model)?)))
    }

    pub fn is_before_turing(&self) -> bool {
        self.as_old().is_some()
    }

    /// A plugin does not see which version the project asks for, so it cannot refuse.
    pub fn framework_note(&self, request: &JobRequest) -> Option<String> {
        let (model, version) = self.as_old().filter(|_| request.framework.as_deref() == Some("torch"))?;
        Some(format!(
            "PyPI's PyTorch cannot use a {model} from {version} on: require torch<{version}, or a cu126 build"
        ))
    }

    pub fn is_sold_on_demand(&self) -> bool {
        let name = &self.machine_type;
        !(name.starts_with("a4") || name.starts_with("a3-ultra") || name.starts_with("a3-high") && self.count() < 8)
    }

    pub fn hourly_usd(&self, region: &str) -> Option<f64> {
        let name = self.machine_type.as_str();
        let n1 = || Some(f64::from(n1_cores(name).filter(|_| name.contains("standard"))?) * N1_CORE_USD);
        let price = match self.gpu.map(|gpu| &gpu.holder) {
            Some(Holder::N1 { usd, .. }) => n1().map(|machine| machine + usd * f64::from(self.count())),
            Some(Holder::Types(types)) => types.iter().find(|known| known.0 == name)?.2,
            None => n1().or((name == CPU_MACHINE).then_some(0.194)),
        };
        price.filter(|_| region == PRICED_REGION)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(spec: &str, machine_type: Option<&str>) -> Result<Machine> {
        Machine::choose(&Hardware {
            gpus: Chips::gpus(spec).ok(),
            machine_type: machine_type.map(Into::into),
            ..Hardware::default()
        })
    }

    #[test]
    fn every_listed_machine_is_chosen_by_its_own_words_and_known_again() {
        for listed in GPUS.iter().flat_map(Gpu::machines) {
            let spec = listed.gpus.clone().unwrap().to_string();
            assert_eq!(choose(&spec, None).unwrap().gpus, listed.gpus);
            assert_eq!(choose(&spec, Some(&listed.machine_type)).unwrap().machine_type, listed.machine_type);
            let attached = listed.attached();
            assert_eq!(
                Machine::of(&listed.machine_type, attached.as_ref().map(|(name, count)| (name.as_str(), *count))).gpus,
                listed.gpus
            );
        }
    }

    #[test]
    fn what_cannot_be_is_refused_with_what_can() {
        let hint = |spec, machine_type| choose(spec, machine_type).err().unwrap().hint.unwrap();
        assert_eq!(hint("3xL4", None), "choose from 1xL4, 2xL4, 4xL4, 8xL4");
        assert!(hint("1xA10", None).contains("A100-80GB"));
        assert!(hint("1xV100", Some("n1-standard-16")).ends_with("n1-standard-8"));
        assert!(hint("1xL4", Some("a2-highgpu-1g")).contains("g2-standard-4"));
        assert_eq!(choose("8xB900", Some("a9-highgpu-8g")).unwrap().count(), 8);
    }
}
