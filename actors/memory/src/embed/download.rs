//! Downloads the default model once, at a pinned revision. Each file is renamed into place only after its
//! hash is verified.

use std::path::Path;
use std::time::Duration;

use caesar_net::{CertificateCheck, describe_error};
use data_encoding::HEXLOWER;
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::redirect::Policy;
use ring::digest::{Context, SHA256};
use tokio::fs;
use tokio::io::AsyncWriteExt;

use super::EmbedError;

pub(super) const DEFAULT_MODEL: &str = "all-MiniLM-L6-v2";
const BASE_URL: &str = "https://huggingface.co/sentence-transformers/all-MiniLM-L6-v2/resolve/\
                      1110a243fdf4706b3f48f1d95db1a4f5529b4d41";
/// Each file's name, size in bytes and SHA-256.
const FILES: [(&str, u64, &str); 3] = [
    ("config.json", 612, "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41"),
    ("tokenizer.json", 466_247, "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037"),
    ("model.safetensors", 90_868_376, "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db"),
];
const READ_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) async fn fetch_missing(folder: &Path) -> Result<(), EmbedError> {
    for (name, size, hash) in FILES.into_iter().filter(|(name, ..)| !folder.join(name).exists()) {
        tracing::info!(name, bytes = size, "fetching the embedding model");
        let hint = "set CAESAR_SEMANTIC__MODEL to a folder that has it";
        fetch(folder, name, size, hash).await.map_err(|cause| {
            EmbedError::Unavailable(format!("cannot fetch {name} of {DEFAULT_MODEL}: {cause}; or {hint}"))
        })?;
    }
    Ok(())
}

async fn fetch(
    folder: &Path,
    name: &str,
    size: u64,
    hash: &str,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let client = caesar_net::build(
        caesar_net::builder(CertificateCheck::Verify).redirect(Policy::limited(5)).read_timeout(READ_TIMEOUT),
    );
    let mut response = client
        .get(format!("{BASE_URL}/{name}"))
        .send()
        .await
        .map_err(|error| describe_error(&error))?
        .error_for_status()?;
    fs::create_dir_all(folder).await?;
    let partial = folder.join(format!("{name}.partial"));
    let (mut file, mut digest) = (fs::File::create(&partial).await?, Context::new(&SHA256));
    // It draws only on a terminal.
    let bar = ProgressBar::new(size)
        .with_style(ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")?)
        .with_message(name.to_owned());
    while let Some(chunk) = response.chunk().await.map_err(|error| describe_error(&error))? {
        if bar.position() > size {
            break;
        }
        digest.update(&chunk);
        file.write_all(&chunk).await?;
        bar.inc(chunk.len() as u64);
    }
    bar.finish_and_clear();
    if HEXLOWER.encode(digest.finish().as_ref()) != hash {
        fs::remove_file(&partial).await?;
        return Err("what arrived has the wrong hash".into());
    }
    file.sync_all().await?;
    Ok(fs::rename(partial, folder.join(name)).await?)
}
