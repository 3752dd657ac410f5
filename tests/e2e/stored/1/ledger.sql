BEGIN TRANSACTION;
CREATE TABLE fetched (path TEXT PRIMARY KEY, job TEXT NOT NULL, stamp INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO "fetched" VALUES('/sample/out/model','train-gfrrxbh6',3247711328388452416);
INSERT INTO "fetched" VALUES('/sample/out/notes','train-gfrrxbh6',-8508241622238217461);
CREATE TABLE jobs (
        seq INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        name TEXT NOT NULL,
        tag TEXT NOT NULL,
        active INTEGER NOT NULL,
        cancel_requested INTEGER NOT NULL DEFAULT 0,
        record TEXT NOT NULL
    );
INSERT INTO "jobs" VALUES(1,'train-gfrrxbh6','sample/train','sample/train',0,0,'{"id":"train-gfrrxbh6","name":"sample/train","tag":"sample/train","created":"2027-01-02T16:00:33.941595009Z","target":{"provider":"local","plugin":null,"account":"","settings":{},"secret_keys":[]},"store":"@STATE@/store","request":{"hardware":{"gpus":null,"tpus":null,"no_gpu":false,"machine_type":null,"spot":false,"nodes":null,"disk_gb":null},"image":null,"framework":null,"input_bytes":0,"inputs":{},"max_seconds":3600},"has_secrets":false,"stop_grace_secs":30,"state":"failed","message":"the script exited with code 3","attempts":[{"number":1,"run":{"name":"farfit-train-gfrrxbh6-1","zone":null},"labels":{"owner":"sample","job":"train-gfrrxbh6","attempt":1,"kept":false,"expires":"2027-01-09T17:00:33Z"},"phase":"released","machine":"this computer","hardware":{"gpus":null,"tpus":null,"no_gpu":false,"machine_type":null,"spot":false,"nodes":null,"disk_gb":null},"restarts":false,"hourly_usd":0.0,"submitted":"2027-01-02T16:00:33.955615622Z","answered":true,"started":"2027-01-02T16:00:33.957741261Z","stop_sent":null,"ended":"2027-01-02T16:00:33.966425286Z","billed_seconds":null,"exit":{"code":3},"error_kind":null}]}');
CREATE INDEX active_jobs ON jobs (seq) WHERE active;
CREATE INDEX jobs_by_name ON jobs (name);
CREATE INDEX jobs_by_tag ON jobs (tag);
COMMIT;
PRAGMA user_version = 1;
