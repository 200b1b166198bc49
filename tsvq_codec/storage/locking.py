"""The old place of the locks that are now in `temporary`."""

from tsvq_codec.storage.temporary import LOCK_NAME as LOCK_NAME
from tsvq_codec.storage.temporary import folder_lock as folder_lock
from tsvq_codec.storage.temporary import remove_idle_locks as remove_idle_locks
