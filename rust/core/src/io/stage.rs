//! Replacing a whole folder, or a file that another process writes, in one step.

use super::write::{TEMPORARY_PREFIX, TEMPORARY_SUFFIX, folder_of, is_taken, sync_file};
use crate::error::{Result, io_error};
use crate::runtime::host;
use std::fs;
use std::path::{Path, PathBuf};

/// A temporary path at which to build a file or a folder, which takes the place of a target on
/// [`commit`](Self::commit).
///
/// Dropping it before then deletes what was built, and any parent folders that were made for it.
pub struct StagedPath {
    target: PathBuf,
    /// A folder beside the target, so that a rename can reach it. It holds `new`, and during a commit
    /// `old`.
    staging: PathBuf,
    /// Dropped after `staging` has been deleted.
    parents: NewFolders,
}

/// Folders that did not exist, innermost first. They are removed on drop, if they are empty.
struct NewFolders(Vec<PathBuf>);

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
        let parent = folder_of(&target);
        let missing = parent.ancestors().take_while(|folder| !folder.exists());
        let parents = NewFolders(missing.map(PathBuf::from).collect());
        fs::create_dir_all(parent).map_err(io_error(parent))?;

        let mut builder = tempfile::Builder::new();
        builder.prefix(TEMPORARY_PREFIX);
        // The target may be private, and what replaces it gets its mode only at the end.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let staging = builder.tempdir_in(parent).map_err(io_error(parent))?.keep();
        Ok(StagedPath { target, staging, parents })
    }

    /// Where to create the file or the folder. Nothing is there at first.
    pub fn path(&self) -> PathBuf {
        self.staging.join("new")
    }

    /// Where the target waits while a folder takes its place.
    fn old_path(&self) -> PathBuf {
        self.staging.join("old")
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

    /// Puts what was built in the target's place, with the target's mode, and deletes the target. A
    /// symlink is replaced, and not followed.
    pub fn commit(mut self) -> Result<()> {
        self.sync()?;
        let new = self.path();
        if let Ok(old) = fs::symlink_metadata(&self.target) {
            if !old.is_symlink() {
                fs::set_permissions(&new, old.permissions()).map_err(io_error(&self.target))?;
            }
            // A rename can replace a file, but not a folder that holds anything.
            if new.is_dir() {
                fs::rename(&self.target, self.old_path()).map_err(io_error(&self.target))?;
            }
        }
        fs::rename(&new, &self.target).map_err(io_error(&self.target))?;
        self.parents.0.clear();
        Ok(())
    }
}

impl Drop for StagedPath {
    fn drop(&mut self) {
        let old = self.old_path();
        let commit_failed_midway = is_taken(&old) && is_taken(&self.path());
        if commit_failed_midway && fs::rename(&old, &self.target).is_err() {
            // The staging folder holds the only copy of the old target, so it must stay.
            return;
        }
        // Nothing can be done here about a folder that will not go.
        let _ = host::without_gil(|| fs::remove_dir_all(&self.staging));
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
        folder.read_dir().unwrap().map(|file| file.unwrap().file_name()).collect()
    }

    fn stage_folder(target: &Path, file: &str) -> StagedPath {
        let staged = StagedPath::new(target).unwrap();
        fs::create_dir(staged.path()).unwrap();
        fs::write(staged.path().join(file), "text").unwrap();
        staged
    }

    #[test]
    fn a_target_changes_only_on_commit() {
        let root = tempfile::tempdir().unwrap();
        let target = root.path().join("a/b/model");
        drop(stage_folder(&target, "dropped"));
        assert!(names_in(root.path()).is_empty());

        stage_folder(&target, "first").commit().unwrap();
        drop(stage_folder(&target, "dropped"));
        assert_eq!(names_in(&target), ["first"]);

        stage_folder(&target, "second").commit().unwrap();
        assert_eq!(names_in(&target), ["second"]);
        assert_eq!(names_in(target.parent().unwrap()), ["model"]);
    }

    #[test]
    fn a_commit_that_stops_between_its_renames_is_undone() {
        let root = tempfile::tempdir().unwrap();
        let target = root.path().join("model");
        stage_folder(&target, "first").commit().unwrap();
        let staged = stage_folder(&target, "second");
        fs::rename(&target, staged.old_path()).unwrap();
        drop(staged);
        assert_eq!(names_in(&target), ["first"]);
        assert_eq!(names_in(root.path()), ["model"]);
    }
}
