//! Where libcupti may be. Nothing here loads it.

use std::env;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Folders that hold libcupti, below a `site-packages` with NVIDIA's wheels.
const IN_SITE_PACKAGES: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"];
/// The same below a CUDA toolkit or a conda environment.
const IN_TOOLKIT: [&str; 3] = ["extras/CUPTI/lib64", "lib64", "lib"];
const SYSTEM_TOOLKITS: [&str; 2] = ["/usr/local/cuda", "/opt/cuda"];
const SYSTEM_FOLDERS: [&str; 3] = ["/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64"];

/// The libcupti that this process has already mapped. Loading another path would map a second
/// copy, and two copies cannot share the driver.
pub fn mapped() -> Option<PathBuf> {
    mapped_libraries().into_iter().find(|path| is_cupti(path))
}

/// Every libcupti installed for `program`, the most fitting first.
///
/// The program's Python environment comes before any toolkit: a framework that is imported later
/// gets whichever copy is loaded, and an older one than its own breaks it.
pub fn installed(program: &OsStr) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    let libraries = mapped_libraries();
    for site in site_packages(program, &libraries) {
        folders.extend(IN_SITE_PACKAGES.map(|folder| site.join(folder)));
    }
    let runtimes = libraries.iter().filter(|path| name_starts_with(path, "libcudart"));
    let toolkits = (runtimes.filter_map(|runtime| prefix_of(runtime)))
        .chain(["CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"].into_iter().flat_map(paths_in));
    folders.extend(toolkits.flat_map(toolkit_folders));
    folders.extend(paths_in("LD_LIBRARY_PATH"));
    let toolkits = (executable(OsStr::new("nvcc")).and_then(|nvcc| prefix_of(&nvcc)).into_iter())
        .chain(SYSTEM_TOOLKITS.map(PathBuf::from));
    folders.extend(toolkits.flat_map(toolkit_folders));
    folders.extend(SYSTEM_FOLDERS.map(PathBuf::from));

    let mut found = Vec::new();
    let candidates = folders.iter().flat_map(|folder| entries(folder, "libcupti"));
    for path in candidates.filter(|path| is_cupti(path)).filter_map(|path| path.canonicalize().ok()) {
        if !found.contains(&path) {
            found.push(path);
        }
    }
    found
}

fn site_packages(program: &OsStr, libraries: &[PathBuf]) -> Vec<PathBuf> {
    // A mapped extension module shows which environment is really in use.
    let is_site = |folder: &&Path| folder.ends_with("site-packages") || folder.ends_with("dist-packages");
    let in_use = libraries.iter().filter_map(|path| path.ancestors().find(is_site));
    let mut sites: Vec<PathBuf> = in_use.map(Path::to_owned).collect();
    sites.dedup();
    sites.extend(paths_in("PYTHONPATH"));

    // The program's path is not resolved: a virtual environment's python is a link out of it.
    let prefixes = (executable(program).and_then(|path| prefix_of(&path)).into_iter())
        .chain(["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().flat_map(paths_in))
        .chain(paths_in("HOME").into_iter().map(|home| home.join(".local")))
        .chain([PathBuf::from("/usr/local")]);
    for python in prefixes.flat_map(|prefix| entries(&prefix.join("lib"), "python3")) {
        sites.extend([python.join("site-packages"), python.join("dist-packages")]);
    }
    sites
}

fn toolkit_folders(toolkit: PathBuf) -> [PathBuf; 3] {
    IN_TOOLKIT.map(|folder| toolkit.join(folder))
}

/// `/a` for `/a/bin/x` or `/a/lib/x`.
fn prefix_of(file: &Path) -> Option<PathBuf> {
    Some(std::path::absolute(file).ok()?.parent()?.parent()?.to_owned())
}

fn executable(program: &OsStr) -> Option<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return Some(program.into());
    }
    paths_in("PATH").into_iter().map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// Empty entries are left out, because they would mean whatever the current folder is.
fn paths_in(variable: &str) -> Vec<PathBuf> {
    let value = env::var_os(variable).unwrap_or_default();
    env::split_paths(&value).filter(|path| !path.as_os_str().is_empty()).collect()
}

/// The entries of `folder` whose names start so, the highest version first.
fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut matching: Vec<_> = paths.filter(|path| name_starts_with(path, prefix)).collect();
    matching.sort_by(|a, b| b.cmp(a));
    matching
}

fn name_starts_with(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
}

/// Wheels that bundle the library rename it to `libcupti-HASH.so.N`.
fn is_cupti(path: &Path) -> bool {
    name_starts_with(path, "libcupti.so") || name_starts_with(path, "libcupti-")
}

/// In the order of loading.
fn mapped_libraries() -> Vec<PathBuf> {
    unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid `info`, whose name is null or a C string, and the
        // pointer to `paths` that it was given below.
        unsafe {
            if !(*info).dlpi_name.is_null() {
                let name = OsStr::from_bytes(CStr::from_ptr((*info).dlpi_name).to_bytes());
                (*paths.cast::<Vec<PathBuf>>()).push(name.into());
            }
        }
        0
    }
    let mut paths: Vec<PathBuf> = Vec::new();
    // SAFETY: `note` uses its last argument as `paths`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut paths).cast()) };
    paths
}
