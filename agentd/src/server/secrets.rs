//! Which paths to hide from sessions so that a secret stays hidden after it is replaced.

use std::path::{Path, PathBuf};

use crate::workspace::resolve;

/// The link in a Kubernetes volume that leads to the present version of every file.
const KUBERNETES_DATA: &str = "..data";

/// The file; the link that leads to it, which each new sandbox follows again; and the whole volume
/// if it is in one, since the next version will be in a directory that does not exist yet.
pub fn hiding_places(file: &Path) -> Vec<PathBuf> {
    let mut places = vec![resolve(file)];
    let Ok(file) = std::path::absolute(file) else { return places };
    if let (true, Some(parent), Some(name)) = (file.is_symlink(), file.parent(), file.file_name()) {
        places.push(resolve(parent).join(name));
    }
    let volume = file.ancestors().find(|above| above.join(KUBERNETES_DATA).is_symlink());
    places.extend(volume.map(resolve));
    places
}
