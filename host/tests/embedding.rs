//! The library, used as another program would use it.

use std::sync::{Arc, Mutex};

use farfit::{Artifact, Event, FetchOptions, FitRequest, Host, JobState};

#[tokio::test]
async fn a_job_runs_from_a_spawned_task() {
    let [home, project] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    std::fs::write(project.path().join("train.sh"), "echo \"$1\"; echo weights > model").unwrap();
    let host = Arc::new(Host::open_in(env!("CARGO_BIN_EXE_farfit").into(), home.path()).unwrap());
    let mut request = FitRequest::new(Artifact::File(project.path().join("train.sh"))).unwrap();
    (request.args, request.options.nogpu) = (vec!["hello".into()], Some(true));

    let out = home.path().join("out");
    let task = tokio::spawn(async move {
        let log = Mutex::new(Vec::new());
        let keep_log = |event| {
            if let Event::Log(bytes) = event {
                log.lock().unwrap().extend(bytes);
            }
        };
        let id = host.fit(&request, &|_| {}).await?.id;
        let job = host.wait(&id, &|_| {}).await?;
        host.logs(&id, &Default::default(), &keep_log).await?;
        let fetched = host.fetch(&id, &out, &FetchOptions::default(), &|_| {}).await?;
        farfit::Result::<_>::Ok((job, log.into_inner().unwrap(), fetched))
    });
    let (job, log, fetched) = task.await.unwrap().unwrap();
    assert_eq!((job.state, log), (JobState::Succeeded, b"hello\n".to_vec()));
    assert_eq!(std::fs::read_to_string(fetched.dir.join("model")).unwrap(), "weights\n");
}
