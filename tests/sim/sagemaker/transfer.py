"""Moving channels, checkpoints and artifacts between S3 and an instance."""

import json
import os
import posixpath
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sim.sagemaker.failure import JobError
from sim.sagemaker.model import Json


def split_uri(uri: str) -> tuple[str, str]:
    bucket, _, key = uri.partition("://")[2].partition("/")
    return bucket, key


def download_channel(s3: Any, source: Json, folder: Path, rank: int, hosts: int) -> None:
    bucket, prefix = split_uri(source["S3Uri"])
    if source["S3DataType"] == "ManifestFile":
        try:
            head, *names = json.load(s3.get_object(Bucket=bucket, Key=prefix)["Body"])
            bucket, prefix = split_uri(head["prefix"])
            files = {prefix + name: name for name in names}
        except (ValueError, KeyError, TypeError) as error:
            raise JobError(f"ClientError: Data download failed: invalid manifest {source['S3Uri']}") from error
    else:
        files = _list(s3, bucket, prefix)
    if source.get("S3DataDistributionType") == "ShardedByS3Key":
        files = dict(list(files.items())[rank::hosts])
    _download(s3, bucket, files, folder)


def upload_artifact(s3: Any, folders: Sequence[Path], uri: str, compress: bool) -> None:
    """Merge the instances' folders into `uri`.tar.gz, or into objects under `uri`/. Nothing comes of empty ones."""
    bucket, key = split_uri(uri)
    paths = {str(path.relative_to(folder)): path for folder in folders for path in sorted(folder.rglob("*"))}
    if not compress:
        for name, path in paths.items():
            if path.is_file() and not path.is_symlink():
                s3.upload_file(str(path), bucket, f"{key}/{name}")
    elif paths:
        with tempfile.TemporaryFile() as archive:
            with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1) as tar:
                for name, path in paths.items():
                    tar.add(path, name, recursive=False)
            archive.seek(0)
            s3.put_object(Bucket=bucket, Key=f"{key}.tar.gz", Body=archive)


class CheckpointSync:
    """Restores a folder from S3, then mirrors its changes and deletions there."""

    def __init__(self, s3: Any, uri: str, folder: Path) -> None:
        self._s3 = s3
        self._bucket, self._prefix = split_uri(uri)
        self._folder = folder
        _download(s3, self._bucket, _list(s3, self._bucket, self._prefix), folder)
        self._stored = self._scan()

    def sync(self) -> None:
        current = self._scan()
        for name, version in current.items():
            if self._stored.get(name) != version:
                with suppress(FileNotFoundError):
                    body = (self._folder / name).read_bytes()
                    self._s3.put_object(Bucket=self._bucket, Key=posixpath.join(self._prefix, name), Body=body)
        for name in self._stored.keys() - current.keys():
            self._s3.delete_object(Bucket=self._bucket, Key=posixpath.join(self._prefix, name))
        self._stored = current

    def _scan(self) -> dict[str, tuple[int, int]]:
        versions = {}
        for parent, _, names in os.walk(self._folder):
            for path in (Path(parent, name) for name in names):
                # The container deletes files while we look.
                with suppress(FileNotFoundError):
                    if stat.S_ISREG((found := path.lstat()).st_mode):
                        versions[str(path.relative_to(self._folder))] = found.st_mtime_ns, found.st_size
        return versions


def _list(s3: Any, bucket: str, prefix: str) -> dict[str, str]:
    """Each key and its local name. As on AWS the prefix is plain text: `run-1` also brings `run-10/`."""
    files = {}
    for listing in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
        for key in (item["Key"] for item in listing.get("Contents", []) if not item["Key"].endswith("/")):
            inside = key.startswith(f"{prefix}/")
            files[key] = key[len(prefix) + 1 :] if inside else key[prefix.rfind("/") + 1 :]
    return files


def _download(s3: Any, bucket: str, files: dict[str, str], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for key, name in files.items():
        path = folder / name
        if not path.resolve().is_relative_to(folder.resolve()):
            raise JobError(f"ClientError: Data download failed: s3://{bucket}/{key} leads out of its folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            shutil.copyfileobj(s3.get_object(Bucket=bucket, Key=key)["Body"], file)
        path.chmod(0o644)
