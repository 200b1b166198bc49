"""The store of S3, whose conditional requests make locks unnecessary.

It uses s3fs for credentials, settings and retries, but names each request itself, to keep them few.
"""

import base64
import errno
import hashlib
import threading
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from tsvq_codec.errors import InputError, TsvqError
from tsvq_codec.storage.listing import Skipped
from tsvq_codec.storage.remote import READ_AHEAD_BYTES, Url
from tsvq_codec.storage.store import (
    DiskFile,
    FileStatus,
    NeedsRecallError,
    ObjectChangedError,
    Replaces,
    StoredFile,
    Version,
    conflict,
)

Fields = dict[str, Any]  # of a request or a reply, under botocore's names

_TAIL_BYTES = 1 << 14  # what opening fetches, since an archive's index is at its end
_PAGE_OBJECTS = 1000  # the most that S3 lists in one reply
_PART_BYTES = 1 << 24
_MOST_PARTS = 9000  # S3 allows 10,000 in an upload
_READ_ATTEMPTS = 3  # for a reply that breaks off, which botocore does not ask for again
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "412", "409")
_FORBIDDEN = ("AccessDenied", "AllAccessDisabled", "InvalidAccessKeyId", "SignatureDoesNotMatch")
# The answers for a setting that the object, the bucket or the server does not have.
_NOT_SET = ("NoSuchObjectLockConfiguration", "InvalidRequest", "NoSuchTagSet", "NotImplemented")
# What HeadObject tells of an object, and PutObject takes under the same name.
_KEPT_FIELDS = (
    "BucketKeyEnabled",
    "CacheControl",
    "ContentDisposition",
    "ContentLanguage",
    "ContentType",
    "Metadata",
    "SSEKMSKeyId",
    "ServerSideEncryption",
    "StorageClass",
)
_connecting = threading.Lock()


class _Refusal(OSError):
    """An error with the code that the server gave for it."""

    code = ""


class S3Url(Url):
    def open(self) -> StoredFile:
        return _S3File(self)

    def stat(self) -> FileStatus | None:
        head = self._head()
        return FileStatus("", self, head["ContentLength"], head["ETag"]) if head else None

    def is_folder(self) -> bool:
        page = self.request("list_objects_v2", Prefix=self._prefix, MaxKeys=1)
        return bool(page.get("Contents")) or not self._key

    def _everything_below(self) -> Iterator[FileStatus | Skipped]:
        prefix = self._prefix
        position: Fields = {}
        while True:
            page = self.request("list_objects_v2", Prefix=prefix, MaxKeys=_PAGE_OBJECTS, **position)
            for each in page.get("Contents", ()):
                name = each["Key"][len(prefix) :]
                if name and not name.endswith("/"):  # consoles make such objects to show folders
                    url = S3Url(f"{self.address}/{name}")
                    yield FileStatus(name.lstrip("/"), url, each["Size"], each["ETag"])
            if not page.get("IsTruncated"):
                return
            position = {"ContinuationToken": page["NextContinuationToken"]}

    def upload(self, draft: Path, replaces: Replaces) -> Version:
        old = self._expected_head(replaces)
        settings = self._settings_of(old) if old else {}
        condition: Fields = {}
        if replaces is not True:
            condition = {"IfMatch": replaces} if replaces else {"IfNoneMatch": "*"}
        try:
            if draft.stat().st_size <= _PART_BYTES:
                body = _with_checksum(draft.read_bytes())
                return Version(self.request("put_object", **body, **settings, **condition)["ETag"])
            return self._upload_in_parts(draft, settings, condition)
        except (ObjectChangedError, FileNotFoundError) as error:
            # If the reply was lost, the request was sent again, and met its own result.
            if version := self._version_if_equal(draft):
                return version
            if isinstance(error, ObjectChangedError) or "IfMatch" in condition:
                raise conflict(self) from None
            raise

    def _upload_in_parts(self, draft: Path, settings: Fields, condition: Fields) -> Version:
        part_bytes = max(_PART_BYTES, draft.stat().st_size // _MOST_PARTS)
        upload = {"UploadId": self.request("create_multipart_upload", **settings)["UploadId"]}
        try:
            parts: list[Fields] = []
            with draft.open("rb") as file:
                while data := file.read(part_bytes):
                    part = {"PartNumber": len(parts) + 1}
                    reply = self.request("upload_part", **upload, **part, **_with_checksum(data))
                    parts.append({**part, "ETag": reply["ETag"]})
            whole = {"MultipartUpload": {"Parts": parts}, **upload, **condition}
            return Version(self.request("complete_multipart_upload", **whole)["ETag"])
        except BaseException:
            with suppress(OSError, TsvqError):
                self.request("abort_multipart_upload", **upload)
            raise

    def _version_if_equal(self, draft: Path) -> Version | None:
        with (
            suppress(FileNotFoundError, ObjectChangedError),
            self.open() as stored,
            DiskFile(self, draft) as ours,
        ):
            if stored.size == ours.size and stored.sha256() == ours.sha256():
                return stored.version
        return None

    def delete(self, version: Version) -> None:
        head = self._expected_head(version)
        # S3 would not refuse: it would hide the locked version behind a delete marker.
        if head and self._object_lock(head):
            raise InputError(f"{self} is under a legal hold or a retention period")
        try:
            self.request("delete_object", IfMatch=version)
        except FileNotFoundError:
            pass  # as when the reply was lost, and the request was sent again
        except ObjectChangedError:
            if self._head():
                raise conflict(self) from None

    def _head(self) -> Fields | None:
        with suppress(FileNotFoundError):
            return self.request("head_object") if self._key else None
        return None

    def _expected_head(self, replaces: Replaces) -> Fields | None:
        """The object is looked at first, since some servers ignore the conditions of a write."""
        head = self._head()
        if replaces is not True and replaces != (head["ETag"] if head else False):
            raise conflict(self)
        return head

    def _settings_of(self, head: Fields) -> Fields:
        """All that an object's replacement must be given, since S3 carries nothing over."""
        settings = {name: head[name] for name in _KEPT_FIELDS if head.get(name)}
        with self.connected() as (store, _):
            if "SSEKMSKeyId" in store.s3_additional_kwargs and "SSEKMSKeyId" not in settings:
                settings.pop("ServerSideEncryption", None)  # the user has since chosen a key
        if tags := self._setting("get_object_tagging").get("TagSet"):
            pairs = [(tag["Key"], tag["Value"]) for tag in tags]
            settings["Tagging"] = urlencode(pairs, quote_via=quote)
        return settings | self._object_lock(head)

    def _object_lock(self, head: Fields) -> Fields:
        """The hold and retention in force. HeadObject hides them from a user who may not ask."""
        settings: Fields = {}
        if _is_versioned(head):  # only such an object can be locked
            if self._setting("get_object_legal_hold").get("LegalHold", {}).get("Status") == "ON":
                settings["ObjectLockLegalHoldStatus"] = "ON"
            retention = self._setting("get_object_retention").get("Retention", {})
            if retention.get("Mode") and retention["RetainUntilDate"] > datetime.now(UTC):
                settings["ObjectLockMode"] = retention["Mode"]
                settings["ObjectLockRetainUntilDate"] = retention["RetainUntilDate"]
        return settings

    def _setting(self, method: str) -> Fields:
        try:
            return self.request(method)
        except FileNotFoundError:
            raise conflict(self) from None
        except _Refusal as error:
            if error.code not in _NOT_SET:
                raise
            return {}

    @property
    def _key(self) -> str:
        return str(self).partition("://")[2].partition("/")[2]

    @property
    def _prefix(self) -> str:
        return f"{self._key}/" if self._key else ""

    def request(self, method: str, **fields: Any) -> Fields:
        """One call of botocore's, for this object. A reply's "Body" is bytes."""
        with self.connected() as (store, bucket):
            from fsspec.asyn import sync

            fields |= {"Bucket": bucket, "Key": self._key}
            try:
                return dict(sync(store.loop, _call, store, method, fields))
            except Exception as error:
                error.add_note(method)  # a 403 is explained by what was asked
                raise

    def _connect(self) -> tuple[Any, str]:
        """The file system and the bucket. s3fs's own parser would cut a key at "?versionId="."""
        import fsspec

        if self.secrets:
            raise InputError(f"{self}: give S3's keys in the environment, and not in the URL")
        with _connecting:
            return fsspec.filesystem("s3"), self.address.partition("://")[2].partition("/")[0]

    def translated(self, error: Exception) -> Exception:
        code, text = _error_code(error), self._one_safe_line(error).rstrip(".")
        if code in _LOST_RACE:
            return ObjectChangedError(errno.EEXIST, "another run has changed it", str(self))
        if code == "InvalidObjectState":
            advice = "recall it with `aws s3api restore-object`, and try again when that is done"
            return NeedsRecallError(f"{self}: it is in cold storage: {advice}")
        if isinstance(error, FileNotFoundError):
            missing = "No such bucket" if code == "NoSuchBucket" else "No such object"
            return FileNotFoundError(errno.ENOENT, missing, str(self))
        if code in (*_FORBIDDEN, "403"):
            needed = _permissions_for(error.__notes__[-1])
            text = f"{text} (403): check the credentials, and that they have {needed}"
        refusal = _Refusal(errno.EIO, text, str(self))
        refusal.code = code
        return refusal


async def _call(store: Any, method: str, fields: Fields) -> Fields:
    """s3fs adds the user's settings, and leaves out the fields that this method does not take."""
    attempts_left = _READ_ATTEMPTS
    while True:
        reply: Fields = await store._call_s3(method, store.req_kw, **fields)
        if "Body" not in reply:
            return reply
        try:
            return reply | {"Body": await reply["Body"].read()}
        except Exception:
            attempts_left -= 1
            if not attempts_left:
                raise
        finally:
            reply["Body"].close()


def _error_code(error: BaseException) -> str:
    """What the server answered, from the botocore error that caused this one."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        return str(response.get("Error", {}).get("Code"))
    return _error_code(error.__cause__) if error.__cause__ else ""


def _permissions_for(method: str) -> str:
    """The IAM actions that one of botocore's methods needs."""
    if method == "list_objects_v2":
        return "s3:ListBucket"
    if method in ("head_object", "get_object"):
        # Without s3:ListBucket, S3 answers 403 for an object that does not exist.
        return "s3:GetObject and s3:ListBucket, and kms:Decrypt for a KMS key"
    if method == "put_object" or "upload" in method:
        return "s3:PutObject, and the right to set an object's KMS key, tags and lock"
    return "s3:" + method.title().replace("_", "")


def _is_versioned(reply: Fields) -> bool:
    return bool(reply.get("VersionId", "null") != "null")


def _with_checksum(data: bytes) -> Fields:
    """S3 insists on one for an object that is locked."""
    digest = hashlib.md5(data, usedforsecurity=False).digest()
    return {"Body": data, "ContentMD5": base64.b64encode(digest).decode()}


class _S3File(StoredFile):
    """Ranged reads of one version. S3 refuses them once the object has been replaced."""

    location: S3Url

    def __init__(self, location: S3Url) -> None:
        super().__init__(location)
        if not location._key:
            raise InputError("a folder, not a file")
        try:
            reply = location.request("get_object", Range=f"bytes=-{_TAIL_BYTES}")
        except _Refusal as error:
            if error.code != "InvalidRange":
                raise
            reply = location.request("get_object")  # an empty object has no range
        self.version, self._tail = reply["ETag"], reply["Body"]
        self.size = int(reply.get("ContentRange", "").rpartition("/")[2] or len(self._tail))
        self.mtime_ns = int(reply["LastModified"].timestamp()) * 10**9
        self._recent = (0, b"")  # the start and the bytes of the last small read
        if "VersionId" in reply:
            self.other_copies = "the bucket keeps earlier versions, which stay as they were"

    def _read(self, start: int, count: int) -> bytes:
        end, tail_start = start + count, self.size - len(self._tail)
        in_tail = self._tail[max(0, start - tail_start) : max(0, end - tail_start)]
        if start >= tail_start:
            return bytes(in_tail)
        end = min(end, tail_start)
        at, data = self._recent
        if not at <= start <= end <= at + len(data):
            at, data = start, self._get(start, min(max(end, start + READ_AHEAD_BYTES), tail_start))
            if len(data) <= READ_AHEAD_BYTES:
                self._recent = (at, data)
        return bytes(data[start - at : end - at] + in_tail)

    def _get(self, start: int, end: int) -> bytes:
        wanted = {"Range": f"bytes={start}-{end - 1}", "IfMatch": self.version}
        try:
            return bytes(self.location.request("get_object", **wanted)["Body"])
        except FileNotFoundError:
            gone = "another run has removed it"
            raise ObjectChangedError(errno.EEXIST, gone, str(self.location)) from None
