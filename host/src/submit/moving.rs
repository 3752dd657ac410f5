//! Readies a job that has ended for other hardware, or for another provider and its store.

use std::path::Path;
use std::sync::Arc;

use farfit_core::{Error, Hardware, JobRequest, Plan, Result};

use super::{ResumeRequest, RunnerFiles, environment, hardware, inputs, places};
use crate::image::Build;
use crate::job::{Brought, EarlierStore, JobFolder, JobSpec, Record, Saved};
use crate::plugins::Opened;
use crate::problems::Problems;
use crate::project::{self, Environment, Project, Tree};
use crate::settings::{parse_flags, provider_settings};
use crate::storage::packs::{self, Pack};
use crate::storage::{Copy, Place, Transfer};
use crate::{Event, FitOptions, Host, Listener, dirs};

/// All but its spec is in its store.
pub struct Moved {
    pub record: Record,
    pub provider: Arc<Opened>,
    pub store: Place,
    pub plan: Plan,
    pub spec: JobSpec,
}

/// `old`, but for what the options say. A machine type means nothing to another provider.
fn changed(old: &JobRequest, options: &FitOptions, new: JobRequest, stays: bool) -> JobRequest {
    let (was, asked) = (old.hardware.clone(), new.hardware);
    let chips_change = asked.gpus.is_some()
        || asked.tpus.is_some()
        || asked.no_gpu
        || asked.machine_type.is_some()
        || new.on.is_some();
    let chips = if chips_change { asked.clone() } else { was.clone() };
    let hardware = Hardware {
        machine_type: asked.machine_type.or(was.machine_type.filter(|_| stays && !chips_change)),
        spot: options.spot.unwrap_or(was.spot),
        nodes: asked.nodes.or(was.nodes),
        disk_gb: asked.disk_gb.or(was.disk_gb),
        ..chips
    };
    JobRequest {
        hardware,
        image: new.image.or(old.image.clone()),
        max_seconds: if options.max_time.is_some() { new.max_seconds } else { old.max_seconds.or(new.max_seconds) },
        max_cost_usd: new.max_cost_usd.or(old.max_cost_usd),
        on: new.on.or(old.on.clone().filter(|_| options.provider.is_none() && !chips_change)),
        disks: if new.disks.is_empty() { old.disks.clone() } else { new.disks },
        ..JobRequest::default()
    }
}

impl Host {
    pub(super) async fn move_job(
        &self,
        mut record: Record,
        (old_provider, old_store): (Arc<Opened>, Place),
        mut spec: JobSpec,
        resume: &ResumeRequest,
        listener: Listener<'_>,
    ) -> Result<Moved> {
        let mut resume = resume.clone();
        self.find_host(&mut resume.options, &resume.config).await?;
        let resume = &resume;
        let (provider, mut request) = self.destination(&record, &old_provider, &spec, resume).await?;
        let scratch = self.dirs.cache.join("moving");
        dirs::create_private(&scratch)?;
        let scratch = tempfile::tempdir_in(scratch)?;
        let root = scratch.path().canonicalize()?.join("project");
        packs::unpack(self, &old_store, &spec.code, &root).await?;
        let start = spec.program.file().and_then(|file| Some(root.join(file).parent()?.to_owned()));
        let project = Project {
            start: start.unwrap_or(root.join(&spec.working_dir)),
            root,
            artifact_only: false,
            is_marked: true,
        };
        let (tree, build) = (Tree::own_files(&project.root)?, Build::wanted(&resume.options, &project)?);

        let mut problems = Problems::default();
        let local = inputs::survey(self, &spec, &provider, true, &mut request, &mut problems).await;
        problems.finish()?;
        let packed = spec.inputs.iter().filter(|(_, input)| !input.packs().is_empty());
        request.inputs.extend(packed.map(|(name, _)| (name.clone(), None)));
        request.input_bytes += spec.packs().map(|pack| pack.size).sum::<u64>();
        request.image = build.as_ref().map(Build::placeholder).or(request.image);
        let is_elsewhere = !provider.plugin.descriptor.same_machine || build.is_some();
        request.framework = project::framework(&tree, spec.program.file(), &spec.environment).filter(|_| is_elsewhere);

        let grants = self.grants(&request, resume.yes);
        let plan = places::plan(&provider, &request, &grants, true).await?;
        let mut plan = places::prepare(&provider, &request, plan, None, &grants, listener).await?;
        provider.account().await?;
        let (had, has) = (record.attempt().nodes(), plan.nodes.unwrap_or(1));
        if had > 1 && had != has {
            return Err(Error::bad_input(format!(
                "it saved its work on {had} machines, and {} has {has}",
                plan.machine
            ))
            .hint("choose hardware with as many"));
        }
        let declared = |extras: &[&str]| Ok(redeclared(&project, &spec, extras));
        let code = (&tree, spec.program.file());
        spec.environment =
            environment::choose(&project, declared, code, &resume.options, &request, &plan, build.as_ref())?;
        if let Some(build) = &build {
            request.image = Some(build.publish(self, &provider, &spec, &tree, listener).await?);
            plan.image = plan.image.and(request.image.clone());
        }
        spec.is_built = build.is_some() || spec.is_built && resume.options.image.is_none();

        let store = self.place(&self.store_of(&plan)?, Some(&provider)).await?;
        RunnerFiles::of(self, &provider, &plan)?.stage(self, &store, listener).await?;
        if store.location != old_store.location || had != has {
            listener(Event::Note(format!("taking its code and its last snapshot to {store}")));
            let nodes = self.pack_snapshot(&record, &spec, (&old_store, &store), scratch.path(), listener).await?;
            let brought = Brought { attempt: record.attempt().number + 1, nodes };
            if brought.nodes.is_empty() {
                spec.brought.get_or_insert(brought.clone()).attempt = brought.attempt;
            } else {
                spec.brought = Some(brought);
            }
            self.copy_packs(spec.packs().cloned().collect(), &old_store, &store, listener).await?;
            let (last_attempt, target) = (record.attempt().number, record.target.clone());
            record.earlier_stores.push(EarlierStore { last_attempt, target, store: old_store.location });
        }
        local.stage(self, &mut spec, &store, listener).await?;
        spec.provider = provider.plugin.name().into();
        let record = Record { target: provider.target(), store: store.location.clone(), request, grants, ..record };
        Ok(Moved { record, provider, store, plan, spec })
    }

    async fn destination(
        &self,
        record: &Record,
        old: &Opened,
        spec: &JobSpec,
        ResumeRequest { options, config, .. }: &ResumeRequest,
    ) -> Result<(Arc<Opened>, JobRequest)> {
        let mut problems = Problems::default();
        let candidates = self.plugins.named(options.provider.as_ref().unwrap_or(&record.target.provider)).await?;
        let is_newly_billed = candidates.iter().any(hardware::is_billed) && !hardware::is_billed(&old.plugin);
        let asked = hardware::request(options, is_newly_billed, &mut problems);
        let mut before = record.request.clone();
        if before.on.is_some() && options.on.is_none() && options.provider.is_some() {
            // It asked for no chips, and had those of the kept accelerator.
            let had = &record.attempt().hardware;
            (before.hardware.gpus, before.hardware.tpus) = (had.gpus.clone(), had.tpus.clone());
        }
        let plugin = hardware::choose(candidates, &changed(&before, options, asked.clone(), false), options);
        let plugin = problems.finish_with(plugin)?;
        let stays = plugin.name() == record.target.provider;
        let request = changed(&before, options, asked, stays);

        let mut problems = Problems::default();
        problems.check(hardware::honoured(
            &plugin,
            &request,
            &FitOptions { secret: spec.secrets.clone(), ..options.clone() },
        ));
        if !stays && spec.is_built && options.image.is_none() && options.build_driver.is_none() {
            let message = format!("its image was built for {}", record.target.provider);
            problems.push(Error::bad_input(message).hint("pass --build-driver to build it again, or --image"));
        }
        if !stays && !record.request.disks.is_empty() && options.disk.is_empty() {
            let message = format!("its disks are those of {}", record.target.provider);
            problems.push(Error::bad_input(message).hint("name the disks to use now with --disk"));
        }
        let flags = problems.finish_with(Some(parse_flags(config)?))?;
        if !stays {
            let (project, _) = self.settings_here(&FitOptions::default())?;
            return Ok((self.open_provider(plugin, &project, &flags).await?, request));
        }
        let (given, mut settings) = (provider_settings(&plugin.descriptor, &[], &flags)?, old.settings.clone());
        settings.0.extend(given.0.into_iter().filter(|(key, _)| flags.iter().any(|flag| flag.key == *key)));
        Ok((self.plugins.open(plugin, settings).await?, request))
    }

    /// Each machine's files of the newest snapshot, by way of this computer. Packs are what every store can take.
    async fn pack_snapshot(
        &self,
        record: &Record,
        spec: &JobSpec,
        (from, to): (&Place, &Place),
        scratch: &Path,
        listener: Listener<'_>,
    ) -> Result<Vec<(Vec<Saved>, Vec<Pack>)>> {
        let attempts = spec.first_attempt_here()..=record.attempt().number;
        let snapshot = JobFolder::new(from, &record.id).newest_snapshot(attempts, record.attempt().nodes()).await?;
        let mut nodes = Vec::new();
        for (node, files) in snapshot.map(|snapshot| snapshot.nodes).unwrap_or_default() {
            let folder = scratch.join(format!("node-{}", nodes.len()));
            dirs::create_private(&folder)?;
            let here = self.path(&folder).await?;
            let copies: Vec<_> = files.iter().map(|saved| saved.copy(&node.place, here.join(&saved.object))).collect();
            Transfer::all(self, &copies, listener).await?;
            nodes.push((files, packs::stage(self, &Tree::whole(&folder)?, to, listener).await?.packs));
            std::fs::remove_dir_all(folder)?;
        }
        Ok(nodes)
    }

    async fn copy_packs(&self, packs: Vec<Pack>, from: &Place, to: &Place, listener: Listener<'_>) -> Result<()> {
        let mut copies = Vec::new();
        for pack in packs {
            if !pack.is_in(to).await? {
                copies.push(Copy { crc64: Some(pack.crc64), ..Copy::new(pack.place(from), pack.place(to), pack.size) });
            }
        }
        Transfer::all(self, &copies, listener).await.map(drop)
    }
}

/// The project's own environment with the first of these extras that it defines. If the files that it was made from did
/// not all travel with the code, it stays as it is.
fn redeclared(project: &Project, spec: &JobSpec, extras: &[&str]) -> Environment {
    let remade = spec.declared.as_ref().filter(|_| !spec.environment.is_declined).and_then(|declared| {
        let envfile = declared.envfile.as_ref().map(|file| project.root.join(file));
        let with = |extras| Environment::of(project, envfile.as_deref(), &declared.extras, extras).ok();
        with(&[]).filter(|plain| plain.key == declared.key).and_then(|_| with(extras))
    });
    remade.unwrap_or_else(|| spec.environment.clone())
}
