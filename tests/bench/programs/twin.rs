//! Makes the call that each line of its input names, and prints the seconds that it took.

use std::io::{self, Write};
use std::time::Instant;

use farfit::{Artifact, Choice, Error, FetchOptions, FitRequest, Host, LogOptions, Result, Sweep};

#[tokio::main(worker_threads = 1)]
async fn main() -> Result<()> {
    let host = Host::builder().open()?;
    for line in io::stdin().lines() {
        let (line, began) = (line?, Instant::now());
        call(&host, &line).await?;
        writeln!(io::stdout(), "{}", began.elapsed().as_secs_f64())?;
    }
    Ok(())
}

async fn call(host: &Host, name: &str) -> Result<()> {
    let (quiet, anywhere) = (&|_| {}, Choice::default());
    let (job, outputs, copy) = ("first", "../made/outputs", "../copy");
    let request = || FitRequest::new(Artifact::File("train.sh".into()));
    match name {
        "fit and fetch" => {
            let job = host.wait(&host.fit(&request()?, quiet).await?.id, quiet).await?;
            host.fetch(&job.id, copy.as_ref(), &FetchOptions::default(), quiet).await?;
        }
        "sweep" => {
            let mut sweep = Sweep::from_file("../grid.json".as_ref())?;
            sweep.concurrency = 1;
            host.sweep(&request()?, &sweep, quiet).await?;
        }
        "dry_run" => drop(host.dry_run(&request()?, quiet).await?),
        "jobs" => drop(host.jobs(false).await?),
        "all jobs" => drop(host.jobs(true).await?),
        "status" => drop(host.status(job).await?),
        "logs" => drop(host.logs(job, &LogOptions::default(), quiet).await?),
        "fetch" => drop(host.fetch(job, copy.as_ref(), &FetchOptions::default(), quiet).await?),
        "metrics" => drop(host.metrics(job, &Default::default()).await?),
        "offers" => drop(host.offers(&anywhere, &Default::default(), quiet).await?),
        "cost" => drop(host.costs(&anywhere).await?),
        "gc" => drop(host.find_garbage(&anywhere, &Default::default()).await?),
        "storage.ls" => drop(host.storage_list(outputs).await?),
        "storage.copy" => drop(host.storage_copy(outputs, copy, quiet).await?),
        "storage.sync" => drop(host.storage_sync(outputs, copy, quiet).await?),
        "weights up" => drop(host.storage_copy("../weights", "s3://bench/weights", quiet).await?),
        "weights down" => drop(host.storage_copy("s3://bench/weights", copy, quiet).await?),
        "fit on SageMaker" => {
            let mut request = FitRequest::new(Artifact::File("train.py".into()))?;
            request.options.provider = Some("sagemaker".into());
            request.config = vec!["output_path=s3://bench/out".into(), "role_name=bench".into()];
            host.fit(&request, quiet).await?;
        }
        _ => return Err(Error::bad_input(format!("there is no call `{name}`"))),
    }
    Ok(())
}
