//! Connections to the store's SQLite file, which several servers share and which the user may
//! delete, or replace with a backup, at any time.

use super::lineage::{self, file_id};
use super::schema::{self, BUSY_TIMEOUT};
use crate::paths::Stamp;
use crate::private_files::create_private_folder;
use anyhow::{Context, Result, bail};
use parking_lot::{Mutex, RwLock};
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE as NO_CHECKPOINT_ON_CLOSE;
use rusqlite::{Connection, Transaction, TransactionBehavior};
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const IDLE_READERS: usize = 4;
const CHECKPOINT_TIMEOUT: Duration = Duration::from_millis(100);
/// Longer than a tick of the clock that stamps files.
const SETTLE_TIME: Duration = Duration::from_millis(20);
const MOST_LOOKS: usize = 50;

pub struct Connections {
    pub path: PathBuf,
    log: PathBuf,
    /// Whoever uses a connection holds this for reading, so that all can be closed at once.
    pool: RwLock<Pool>,
    verified: Mutex<Verified>,
}

#[derive(Default)]
struct Pool {
    writer: Mutex<Option<Open>>,
    readers: Mutex<Vec<Open>>,
}

struct Open {
    connection: Connection,
    files: Files,
}

/// Commits change neither of these. A checkpoint or a restore does.
#[derive(Clone, Default, PartialEq)]
struct Files {
    database: Option<Stamp>,
    log_id: Option<u64>,
}

/// The files as they were when they were last found to belong together.
#[derive(Default)]
struct Verified {
    files: Files,
    /// Closing it drops the locks of this process's connections, so it outlives them.
    database: Option<File>,
}

impl Connections {
    pub fn new(path: PathBuf) -> Self {
        Self {
            log: beside(&path, "-wal"),
            path,
            pool: RwLock::default(),
            verified: Mutex::default(),
        }
    }

    pub fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let files = self.verify()?;
        let pool = self.pool.read();
        let idle = pool.readers.lock().pop();
        let open = self.renew(idle, files)?;
        pool.read_with(open, query)
    }

    /// None if it would have to wait, or to open the file first.
    pub fn read_if_ready<T>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T>,
    ) -> Option<Result<T>> {
        let (pool, files) = (self.pool.try_read()?, self.files());
        let open = pool.readers.lock().pop_if(|open| open.files == files)?;
        Some(pool.read_with(open, query))
    }

    /// Runs `change` in a transaction, and returns once that is on disk.
    pub fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        loop {
            let files = self.verify()?;
            let pool = self.pool.read();
            let mut writer = pool.writer.lock();
            // The wait for the writer may have been long.
            if files != self.files() {
                continue;
            }
            let open = self.renew(writer.take(), files)?;
            let connection = &writer.insert(open).connection;
            // With an empty log the file is whole, so a backup may be its exact copy. Once it has
            // moved on, such a backup can be told from it.
            if self.is_log_empty() {
                self.commit(connection, |_| Ok(()))?;
                checkpoint(connection)?;
            }
            return self.commit(connection, change);
        }
    }

    fn commit<T>(
        &self,
        connection: &Connection,
        change: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let ids = || Some((id_at(&self.path)?, id_at(&self.log)?));
        let (database_id, log_id) = ids().context("it was deleted during this write")?;
        let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
        let result = change(&transaction)?;
        lineage::advance(&transaction, database_id, log_id)?;
        if ids() != Some((database_id, log_id)) {
            bail!("it was replaced during this write, which changed nothing");
        }
        transaction.commit()?;
        Ok(result)
    }

    /// A connection's cached pages may be those of a file that has been overwritten since.
    fn renew(&self, idle: Option<Open>, files: Files) -> Result<Open> {
        match idle {
            Some(open) if open.files == files => Ok(open),
            // The old one closes after the new one has opened, or SQLite would index the log anew.
            _ => Ok(Open { connection: self.open()?, files }),
        }
    }

    fn connect(&self) -> Result<Connection> {
        let connection = Connection::open(&self.path)?;
        // By then the file may be a backup, into which the log must not be written.
        connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, true)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        Ok(connection)
    }

    fn open(&self) -> Result<Connection> {
        let connection = self.connect()?;
        if schema::migrate(&connection)? {
            self.commit(&connection, |_| Ok(()))?;
            checkpoint(&connection)?;
        }
        Ok(connection)
    }

    fn files(&self) -> Files {
        Files { database: Stamp::of(&self.path), log_id: id_at(&self.log) }
    }

    fn is_log_empty(&self) -> bool {
        !self.log.metadata().is_ok_and(|log| log.len() > 0)
    }

    /// Refuses files that SQLite would corrupt.
    fn verify(&self) -> Result<Files> {
        let mut verified = self.verified.lock();
        let files = self.files();
        if files.database.is_some() && files == verified.files {
            return Ok(files);
        }
        let held = verified.database.as_ref().and_then(|file| file.metadata().ok());
        let is_same_file = held.is_some_and(|held| Some(file_id(&held)) == id_at(&self.path));
        if !is_same_file || files.log_id != verified.files.log_id || self.is_log_empty() {
            // Connections in one process share the log's index for as long as one of them is open.
            let mut pool = self.pool.write();
            *pool = Pool::default();
            verified.database = open_if_there(&self.path)?;
        }
        if self.has_foreign_log(verified.database.as_ref())? {
            bail!(
                "it was replaced or deleted, but the log of the earlier file is still beside it. \
                 To use it as it is now, and give up the earlier file's latest changes, delete {} and {}",
                self.log.display(),
                beside(&self.path, "-shm").display()
            );
        }
        if verified.database.is_none() {
            self.path.parent().map_or(Ok(()), create_private_folder)?;
            // SQLite would let others read it.
            let mut options = File::options();
            options.read(true).write(true).create(true).truncate(false).mode(0o600);
            verified.database = Some(options.open(&self.path)?);
        }
        verified.files = files.clone();
        Ok(files)
    }

    /// Another server's checkpoint can make the files look unrelated for a moment, so only files
    /// that stand still are judged.
    fn has_foreign_log(&self, database: Option<&File>) -> Result<bool> {
        let stamps = || (Stamp::of(&self.path), Stamp::of(&self.log));
        let mut suspected = None;
        for _ in 0..MOST_LOOKS {
            let before = stamps();
            let Some(log) = open_if_there(&self.log)? else { return Ok(false) };
            if !lineage::is_foreign(&log, database)? {
                return Ok(false);
            }
            if suspected == Some(stamps()) {
                break;
            }
            suspected = Some(before);
            std::thread::sleep(SETTLE_TIME);
        }
        Ok(true)
    }
}

/// The last server to stop leaves one whole file, and no log.
impl Drop for Connections {
    fn drop(&mut self) {
        let was_used = self.verified.get_mut().database.is_some();
        if !was_used || !self.log.exists() || self.verify().is_err() {
            return;
        }
        *self.pool.get_mut() = Pool::default();
        if let Ok(last) = self.connect()
            && schema::is_current(&last)
        {
            let _ = last.set_db_config(NO_CHECKPOINT_ON_CLOSE, false);
        }
    }
}

impl Pool {
    fn read_with<T>(&self, open: Open, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let result = query(&open.connection);
        let mut readers = self.readers.lock();
        if readers.len() < IDLE_READERS && open.connection.is_autocommit() {
            readers.push(open);
        }
        result
    }
}

/// Moves the log into the database file, unless another connection is in the way.
fn checkpoint(connection: &Connection) -> Result<()> {
    connection.busy_timeout(CHECKPOINT_TIMEOUT)?;
    let done = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(done?)
}

/// SQLite keeps its other files beside the database's real path.
fn beside(database: &Path, suffix: &str) -> PathBuf {
    let real = crate::paths::resolve(database, true).map(|found| found.real);
    let mut path = real.unwrap_or_else(|_| database.to_owned()).into_os_string();
    path.push(suffix);
    path.into()
}

fn id_at(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|found| file_id(&found))
}

fn open_if_there(path: &Path) -> std::io::Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
