//! Building a file or a folder out of sight, and then putting it in place.

use super::write::{TEMPORARY_PREFIX, TEMPORARY_SUFFIX, folder_of, is_taken, sync_file};
use crate::error::{Result, io_error};
use crate::runtime::host;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// A temporary path at which to build a file or a folder. It becomes the target on
/// [`commit`](Self::commit), or gives its files to an existing folder on [`merge`](Self::merge).
///
/// Dropping it before then deletes what was built, and any parent folders that were made for it.
pub struct StagedPath {
    target: PathBuf,
    /// A folder on the target's file system, so that a rename can reach the target. It holds `new`,
    /// and during a merge `old`.
    staging: PathBuf,
    /// The renames of a merge that has not finished, which a drop undoes.
    moves: Vec<Move>,
    /// Dropped after `staging` has been deleted.
    parents: NewFolders,
}

struct Move {
    from: PathBuf,
    to: PathBuf,
}

/// Folders that did not exist, innermost first. They are removed on drop, if they are empty.
struct NewFolders(Vec<PathBuf>);

impl NewFolders {
    /// Makes a folder and those above it, and records the ones that were missing.
    fn create(&mut self, folder: &Path) -> Result<()> {
        let missing = folder.ancestors().take_while(|folder| !folder.exists());
        self.0.splice(0..0, missing.map(PathBuf::from));
        fs::create_dir_all(folder).map_err(io_error(folder))
    }
}

impl Drop for NewFolders {
    fn drop(&mut self) {
        for folder in &self.0 {
            // Another program may have put something there meanwhile, and then the folder stays.
            let _ = fs::remove_dir(folder);
        }
    }
}

impl StagedPath {
    /// Makes room beside `target`, and any of its parent folders that are missing.
    pub fn new(target: impl AsRef<Path>) -> Result<StagedPath> {
        // Collecting the components drops a final slash, with which a symlink would be followed.
        let target: PathBuf = target.as_ref().components().collect();
        StagedPath::create(&target, folder_of(&target))
    }

    /// Makes room inside an existing folder, for a [`merge`](Self::merge). The folder may be a
    /// symlink, a mount point or the current directory, since it is never renamed.
    pub fn inside(folder: impl AsRef<Path>) -> Result<StagedPath> {
        StagedPath::create(folder.as_ref(), folder.as_ref())
    }

    fn create(target: &Path, parent: &Path) -> Result<StagedPath> {
        let mut parents = NewFolders(Vec::new());
        parents.create(parent)?;

        let mut builder = tempfile::Builder::new();
        builder.prefix(TEMPORARY_PREFIX);
        // The target may be private, and what replaces it gets its mode only at the end.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let staging = builder.tempdir_in(parent).map_err(io_error(parent))?.keep();
        Ok(StagedPath { target: target.into(), staging, moves: Vec::new(), parents })
    }

    /// Where to create the file or the folder. Nothing is there at first.
    pub fn path(&self) -> PathBuf {
        self.staging.join("new")
    }

    /// Deletes the temporary files of writers that were killed before they could finish.
    pub fn remove_unfinished_files(&self) -> Result<()> {
        for_each_file(&self.path(), &|file| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            if name.starts_with(TEMPORARY_PREFIX) && name.ends_with(TEMPORARY_SUFFIX) {
                fs::remove_file(file).map_err(io_error(file))?;
            }
            Ok(())
        })
    }

    /// If there is a target that a power cut could lose, waits until what replaces it is on the disk.
    /// This is the slow part of a commit, and doing it first leaves a last chance to cancel.
    pub fn sync(&self) -> Result<()> {
        if !self.target.exists() {
            return Ok(());
        }
        host::without_gil(|| for_each_file(&self.path(), &sync_file))
    }

    /// Puts what was built in the target's place, in one step. A file replaces a file, whose mode it
    /// takes, or a symlink. A folder fails to replace anything but an empty folder.
    pub fn commit(mut self) -> Result<()> {
        self.sync()?;
        let new = self.path();
        copy_mode(&self.target, &new)?;
        fs::rename(&new, &self.target).map_err(io_error(&self.target))?;
        self.parents.0.clear();
        Ok(())
    }

    /// Takes the files `removed` out of the target folder, and then moves the files `added` into it
    /// from the folder that was built, each list in its order. Both hold relative paths. No other
    /// file is touched, and a failure puts everything back.
    ///
    /// The old files are deleted last. So if the process is killed, the staging folder still holds
    /// either all the new files, in `new`, or all the old ones, in `old`.
    pub fn merge(mut self, removed: &[PathBuf], added: &[PathBuf]) -> Result<()> {
        if !removed.is_empty() {
            self.sync()?;
        }
        let old = self.staging.join("old");
        for file in removed {
            let path = self.target.join(file);
            if fs::symlink_metadata(&path).map_err(io_error(&path))?.is_dir() {
                return Err(io_error(&path)(ErrorKind::IsADirectory.into()));
            }
            self.move_file(path, old.join(file))?;
        }
        for file in added {
            let new = self.path().join(file);
            copy_mode(&old.join(file), &new)?;
            self.move_file(new, self.target.join(file))?;
        }
        self.moves.clear();
        self.parents.0.clear();
        Ok(())
    }

    /// Renames a file to a path that nothing has, and records the move.
    fn move_file(&mut self, from: PathBuf, to: PathBuf) -> Result<()> {
        if is_taken(&to) {
            return Err(io_error(&to)(ErrorKind::AlreadyExists.into()));
        }
        self.parents.create(folder_of(&to))?;
        fs::rename(&from, &to).map_err(io_error(&from))?;
        self.moves.push(Move { from, to });
        Ok(())
    }
}

impl Drop for StagedPath {
    fn drop(&mut self) {
        while let Some(Move { from, to }) = self.moves.pop() {
            if is_taken(&from) || fs::rename(&to, &from).is_err() {
                // The staging folder may hold the only copy of an old file, so it must stay.
                return;
            }
        }
        // Nothing can be done here about a folder that will not go.
        let _ = host::without_gil(|| fs::remove_dir_all(&self.staging));
    }
}

/// Gives `new` the mode of `old`, unless that is missing or a symlink.
fn copy_mode(old: &Path, new: &Path) -> Result<()> {
    match fs::symlink_metadata(old) {
        Ok(old) if !old.is_symlink() => {
            fs::set_permissions(new, old.permissions()).map_err(io_error(new))
        }
        _ => Ok(()),
    }
}

/// Calls `visit` with `path` if it is a file, or with each file under it. Symlinks are skipped.
fn for_each_file(path: &Path, visit: &dyn Fn(&Path) -> Result<()>) -> Result<()> {
    let kind = fs::symlink_metadata(path).map_err(io_error(path))?.file_type();
    if kind.is_file() {
        visit(path)?;
    } else if kind.is_dir() {
        for child in path.read_dir().map_err(io_error(path))? {
            for_each_file(&child.map_err(io_error(path))?.path(), visit)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names_in(folder: &Path) -> Vec<std::ffi::OsString> {
        let mut names: Vec<_> =
            folder.read_dir().unwrap().map(|file| file.unwrap().file_name()).collect();
        names.sort();
        names
    }

    fn write_files(folder: &Path, files: &[&str], text: &str) {
        for file in files {
            fs::create_dir_all(folder_of(&folder.join(file))).unwrap();
            fs::write(folder.join(file), text).unwrap();
        }
    }

    fn stage_folder(target: &Path, file: &str) -> StagedPath {
        let staged = StagedPath::new(target).unwrap();
        write_files(&staged.path(), &[file], "new");
        staged
    }

    fn merge(target: &Path, removed: &[&str], added: &[&str]) -> Result<()> {
        let staged = StagedPath::inside(target).unwrap();
        write_files(&staged.path(), added, "new");
        let paths = |files: &[&str]| files.iter().map(PathBuf::from).collect::<Vec<_>>();
        staged.merge(&paths(removed), &paths(added))
    }

    #[test]
    fn a_folder_appears_only_on_commit_and_never_replaces_files() {
        let root = tempfile::tempdir().unwrap();
        let target = root.path().join("a/b/model");
        drop(stage_folder(&target, "dropped"));
        assert!(names_in(root.path()).is_empty());

        stage_folder(&target, "first").commit().unwrap();
        assert!(stage_folder(&target, "second").commit().is_err());
        assert_eq!(names_in(&target), ["first"]);
        assert_eq!(names_in(target.parent().unwrap()), ["model"]);
    }

    #[test]
    fn a_merge_touches_only_the_files_that_it_is_given() {
        let root = tempfile::tempdir().unwrap();
        let target = root.path();
        write_files(target, &["config", "notes", "shard"], "old");
        merge(target, &["config", "shard"], &["part/weights", "config"]).unwrap();
        assert_eq!(names_in(target), ["config", "notes", "part"]);
        assert_eq!(fs::read_to_string(target.join("config")).unwrap(), "new");
        assert_eq!(fs::read_to_string(target.join("notes")).unwrap(), "old");
    }

    #[test]
    fn a_merge_that_fails_is_undone() {
        let root = tempfile::tempdir().unwrap();
        let target = root.path();
        write_files(target, &["config", "folder/file", "notes"], "old");
        assert!(merge(target, &["config"], &["part/weights", "config", "notes"]).is_err());
        assert!(merge(target, &["config", "folder"], &["config"]).is_err());
        assert_eq!(names_in(target), ["config", "folder", "notes"]);
        for file in ["config", "folder/file", "notes"] {
            assert_eq!(fs::read_to_string(target.join(file)).unwrap(), "old");
        }
    }
}
