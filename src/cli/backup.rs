//! `caesar backup` and `caesar restore`: all that a new machine needs, in one `.tar.gz`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, ensure};
use caesar_automation::AutomationFiles;
use caesar_config::Settings;
use clap::Args;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use tempfile::{NamedTempFile, TempDir};
use walkdir::WalkDir;

use super::init::rename_to_backup;

/// The archive's parts: the database, what is kept beside it, the working folder, and files from elsewhere.
const ARCHIVE_DATABASE: &str = "caesar.sqlite3";
const ARCHIVE_DATABASE_DIR: &str = "beside-database";
const ARCHIVE_WORKING_DIR: &str = "folder";
const ARCHIVE_EXTERNAL_DIR: &str = "outside";
/// Folders that can be built or downloaded again.
const SKIPPED_FOLDERS: [&str; 10] =
    [".cache", ".git", ".local", ".npm", ".venv", "__pycache__", "node_modules", "target", "tmp", "venv"];

#[derive(Args)]
pub(super) struct Backup {
    /// The archive to write, such as caesar.tar.gz. It holds your secrets
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
    /// Replace it if it exists
    #[arg(long)]
    overwrite: bool,
}

#[derive(Args)]
pub(super) struct Restore {
    /// An archive that `caesar backup` wrote
    #[arg(long, value_name = "FILE")]
    from: PathBuf,
    /// Replace files that differ, and the database, and keep the old ones
    #[arg(long)]
    force: bool,
}

impl Backup {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let (settings, to) = (Settings::load()?, std::path::absolute(&self.to)?);
        ensure!(!to.is_dir(), "{} is a folder; name the file to write", to.display());
        ensure!(self.overwrite || !to.exists(), "{} exists; --overwrite replaces it", to.display());
        let folder = to.parent().unwrap_or(Path::new("/"));
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let (files, scratch) = (files_to_back_up(&settings)?, TempDir::with_prefix_in(".backup", folder)?);
        caesar_store::back_up(&settings.database, &scratch.path().join(ARCHIVE_DATABASE)).await?;

        let partial_archive = NamedTempFile::new_in(scratch.path())?;
        let mut archive = tar::Builder::new(GzEncoder::new(partial_archive.as_file(), Compression::fast()));
        archive.append_path_with_name(scratch.path().join(ARCHIVE_DATABASE), ARCHIVE_DATABASE)?;
        for (name, file) in &files {
            archive
                .append_path_with_name(file, name)
                .with_context(|| format!("cannot read {}", file.display()))?;
        }
        archive.into_inner()?.finish()?.sync_all()?;
        partial_archive.persist(&to)?;
        print_line!(
            "Wrote the database and {} files to {}. It holds your secrets.",
            files.len(),
            to.display()
        );
        Ok(())
    }
}

/// Each file's name in the archive, and its path.
fn files_to_back_up(settings: &Settings) -> anyhow::Result<BTreeSet<(PathBuf, PathBuf)>> {
    // A file with a mistake in it must still be backed up.
    let agents = settings.agents().unwrap_or_else(|error| {
        print_line!("The agents' prompt files are left out until this is mended: {error}");
        Default::default()
    });
    let automation_paths =
        AutomationFiles::load(settings, &agents, &settings.triggers(&agents).unwrap_or_default()).paths_read;
    let (plugins, folders_beside_database) = (
        &settings.legion.plugins,
        [settings.managed_automations_folder(), settings.legion.plugins.data_dir.clone()],
    );
    let roots = [".env", "praetor.nkey", "var/episodes", "var/archive.json"].map(PathBuf::from).into_iter();
    let roots = roots
        .chain(settings.referenced_files.clone())
        .chain(automation_paths)
        .chain(agents.prompt_files)
        .chain(folders_beside_database.clone());
    let roots = roots.chain(caesar_legion::plugin::discover(plugins).into_iter().map(|plugin| plugin.path));

    let (working_dir, mut files) = (std::env::current_dir()?, BTreeSet::new());
    for root in roots.filter(|root| root.exists()) {
        // Links in the plugins' data folder are not followed: a plugin could link to files that it may not read.
        let walk = WalkDir::new(&root).follow_links(root != plugins.data_dir).into_iter();
        for entry in walk.filter_entry(|entry| {
            entry.depth() == 0 || !SKIPPED_FOLDERS.iter().any(|name| entry.file_name() == *name)
        }) {
            let entry = match entry {
                // A link that leads nowhere, or a file that has just been removed.
                Err(error) if error.io_error().is_some_and(|error| error.kind() == ErrorKind::NotFound) => {
                    continue;
                }
                entry => entry?,
            };
            if !(entry.file_type().is_file() || (entry.depth() == 0 && entry.path().is_file())) {
                continue;
            }
            let path = normalise_path(&working_dir.join(entry.path()));
            let folder_beside_database = folders_beside_database
                .iter()
                .map(|folder| normalise_path(&working_dir.join(folder)))
                .find(|folder| path.starts_with(folder));
            let name = match (
                folder_beside_database.as_deref().and_then(Path::parent),
                path.strip_prefix(&working_dir),
            ) {
                (Some(database_folder), _) => {
                    Path::new(ARCHIVE_DATABASE_DIR).join(path.strip_prefix(database_folder)?)
                }
                (None, Ok(inside)) => Path::new(ARCHIVE_WORKING_DIR).join(inside),
                (None, Err(_)) => Path::new(ARCHIVE_EXTERNAL_DIR).join(path.strip_prefix("/")?),
            };
            files.insert((name, path));
        }
    }
    Ok(files)
}

/// Resolves `.` and `..`, and leaves links as they are.
fn normalise_path(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut normalised, component| {
        match component {
            Component::ParentDir => _ = normalised.pop(),
            other => normalised.push(other),
        }
        normalised
    })
}

impl Restore {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let not_an_archive_message =
            || format!("{} is not an archive that `caesar backup` wrote", self.from.display());
        let archive =
            File::open(&self.from).with_context(|| format!("cannot read {}", self.from.display()))?;
        let staging_dir = TempDir::with_prefix_in(".restore", ".")?;
        tar::Archive::new(GzDecoder::new(archive))
            .unpack(&staging_dir)
            .with_context(not_an_archive_message)?;
        ensure!(staging_dir.path().join(ARCHIVE_DATABASE).is_file(), not_an_archive_message());

        let database =
            Settings::load_database_settings(&staging_dir.path().join(ARCHIVE_WORKING_DIR).join(".env"))?;
        let database_folder = database.path.parent().unwrap_or(Path::new("."));
        let mut files_to_copy = Vec::new();
        for (part, destination) in [
            (ARCHIVE_WORKING_DIR, Path::new("")),
            (ARCHIVE_DATABASE_DIR, database_folder),
            (ARCHIVE_EXTERNAL_DIR, Path::new(ARCHIVE_EXTERNAL_DIR)),
        ] {
            let part = staging_dir.path().join(part);
            for entry in WalkDir::new(&part)
                .follow_root_links(false)
                .into_iter()
                .flatten()
                .filter(|entry| entry.file_type().is_file())
            {
                files_to_copy
                    .push((entry.path().to_owned(), destination.join(entry.path().strip_prefix(&part)?)));
            }
        }
        files_to_copy.retain(|(from, to)| fs::read(to).ok() != fs::read(from).ok());
        if let Some(existing_path) =
            files_to_copy.iter().map(|(_, to)| to).chain([&database.path]).find(|path| path.exists())
        {
            ensure!(
                self.force,
                "{} exists; with CAESAR stopped, --force overwrites the files that differ, and keeps a copy of each",
                existing_path.display()
            );
        }
        // First, because it refuses while CAESAR runs.
        if let Some(old_database) =
            caesar_store::restore(&database, &staging_dir.path().join(ARCHIVE_DATABASE)).await?
        {
            print_line!("kept  {}", old_database.display());
        }
        for (from, to) in &files_to_copy {
            if to.exists() {
                rename_to_backup(to)?;
            }
            to.parent().map(fs::create_dir_all).transpose()?;
            fs::copy(from, to).with_context(|| format!("cannot write {}", to.display()))?;
        }
        print_line!("Restored the database and {} files.", files_to_copy.len());
        for (_, to) in &files_to_copy {
            if let Ok(original) = to.strip_prefix(ARCHIVE_EXTERNAL_DIR) {
                print_line!(
                    "Move {} to /{}, or change the setting that names it.",
                    to.display(),
                    original.display()
                );
            }
        }
        print_line!("Now run `caesar doctor`.");
        Ok(())
    }
}
