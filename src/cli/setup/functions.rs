//! The functions' zips, from a release or from `cargo lambda build`.

use std::{
    env, fs,
    io::{Cursor, Read},
    path::{Path, PathBuf},
};

use crate::{
    cli::Stop,
    model::{RELEASE_MARK, VERSION},
};

const NAMES: [&str; 3] = ["beanpole-register", "beanpole-reconcile", "beanpole-cleanup"];

/// Lambda takes no larger function.
const MAX_UNZIPPED: u64 = 250 << 20;

/// Each function's name and zip. The folder has them as cargo-lambda leaves them, or has a folder
/// like that for each architecture.
pub fn read(from: Option<&Path>, architecture: &str) -> Result<Vec<(&'static str, Vec<u8>)>, Stop> {
    let folder: PathBuf = match from {
        Some(folder) => folder.into(),
        None => fs::canonicalize(env::current_exe()?)?.with_file_name("functions"),
    };
    let folder = Some(folder.join(architecture)).filter(|it| it.is_dir()).unwrap_or(folder);
    let read = |name| {
        let path = folder.join(name).join("bootstrap.zip");
        let refuse = |why| Stop::failed(format!("{}: {why}", path.display()));
        let fix = "give --from the `functions` folder of a release, or use infra/deploy";
        let zip = fs::read(&path).map_err(|error| refuse(format!("{error}: {fix}")))?;
        check(&zip, architecture).map_err(refuse).map(|()| (name, zip))
    };
    NAMES.into_iter().map(read).collect()
}

/// CloudFormation takes any zip, and a wrong one would fail only when it is invoked.
fn check(zip: &[u8], architecture: &str) -> Result<(), String> {
    let mut binary = Vec::new();
    let mut unzip = || -> zip::result::ZipResult<usize> {
        let mut archive = zip::ZipArchive::new(Cursor::new(zip))?;
        Ok(archive.by_name("bootstrap")?.take(MAX_UNZIPPED).read_to_end(&mut binary)?)
    };
    unzip().map_err(|error| format!("it holds no function ({error}): get it again"))?;
    // An ELF header's `e_machine`.
    let machine = if architecture == "arm64" { [183, 0] } else { [62, 0] };
    if binary.get(18..20) != Some(&machine) {
        return Err(format!("it was not built for {architecture}: pass the right --architecture"));
    }
    match memchr::memmem::find(&binary, RELEASE_MARK.as_bytes()) {
        Some(_) => Ok(()),
        None => Err(format!(
            "it is not of release {VERSION}, and may not read the ledger: install it with the \
             beanpole that came with it"
        )),
    }
}
