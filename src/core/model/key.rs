//! What an object's key means, and the labels and copies that follow from it.

use super::{App, Digest, EnvName, Label, OFFER_FORMAT, TemplateName, bundle::Form, sha256};

/// Where beanpole keeps its own copies of bundles.
pub const BUNDLES: &str = ".beanpole/bundles/";

/// Where beanpole keeps the values that options had before it changed them.
pub const EARLIER: &str = ".beanpole/settings/";

/// Where beanpole keeps the values of releases' settings.
pub const RELEASES: &str = ".beanpole/releases/";

/// Where entries with `share` publish their offers.
pub const SHARED: &str = ".beanpole/shared/";
/// Where the answers to checks are written.
pub const ANSWERS: &str = ".beanpole/answers/";
/// Where Beanstalk keeps saved configurations, in its own bucket.
pub const SAVED: &str = "resources/templates/";

const MAX_LABEL: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    Bundle(BundleKey),
    Manifest(App),
    Template(App),
}

impl Key {
    /// What the key means. `None` for one that is ours, or means nothing.
    pub fn parse(key: &str) -> Option<Self> {
        let (app, path) = key.split_once('/')?;
        let app: App = app.parse().ok().filter(|_| app != ".beanpole")?;
        let stem = path.strip_suffix(".yml").or(path.strip_suffix(".yaml"));
        match stem {
            Some("beanpole") => Some(Self::Manifest(app)),
            Some(stem) if stem.starts_with("templates/") => Some(Self::Template(app)),
            _ if !Form::of(path).is_named_archive() && is_clutter(path) => None,
            _ => Some(Self::Bundle(BundleKey { app, path: path.into() })),
        }
    }
}

/// Whether nobody can have meant it as a bundle: a folder, a hidden file, a note or a checksum.
fn is_clutter(path: &str) -> bool {
    const ENDINGS: &str = "$folder$ readme license .md .txt .sha1 .sha256 .sha512 .md5 .sig .asc \
                           beanpole.yml beanpole.yaml";
    let lower = path.to_ascii_lowercase();
    path.starts_with("templates/")
        || path.split('/').any(|part| part.is_empty() || part.starts_with('.'))
        || ENDINGS.split(' ').any(|ending| lower.ends_with(ending))
}

/// A key as S3's listings and notifications encode it.
pub fn form_decode(key: &str) -> String {
    percent_encoding::percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into()
}

/// The manifest's key without its extension.
pub fn manifest_stem(app: &App) -> String {
    format!("{app}/beanpole")
}

/// A template's key without its extension.
pub fn template_stem(app: &App, name: &TemplateName) -> String {
    format!("{app}/templates/{name}.cfg")
}

/// The template that a file of this name holds.
pub fn template_name(file: &str) -> Option<TemplateName> {
    file.strip_suffix(".cfg.yml").or(file.strip_suffix(".cfg.yaml"))?.parse().ok()
}

/// The key of the values of the settings with this id.
pub fn values_key(app: &App, id: &Digest) -> String {
    format!("{RELEASES}{app}/{}.json", id.as_ref())
}

/// The key of the outline of the settings with this id. The stack's policies tell it from the
/// values by its ending.
pub fn outline_key(app: &App, id: &Digest) -> String {
    format!("{RELEASES}{app}/{}.outline", id.as_ref())
}

/// The key of an entry's offer. Each format has its own, so a later release can publish several.
pub fn offer_key(app: &App, entry: &EnvName) -> String {
    format!("{SHARED}{app}/{entry}.v{OFFER_FORMAT}.json")
}

/// The key of the answer to one request for a check. A policy can name the entry and the check.
pub fn answer_key(app: &App, entry: &EnvName, check: &str, id: &str) -> String {
    format!("{ANSWERS}{app}/{entry}/{check}/{id}.json")
}

pub fn saved_key(app: &App, name: &TemplateName) -> String {
    format!("{SAVED}{app}/{name}")
}

/// Beanstalk's own bucket, from the ARN of any of its resources.
pub fn saved_bucket(arn: &str) -> Option<String> {
    let mut parts = arn.split(':').skip(3);
    Some(format!("elasticbeanstalk-{}-{}", parts.next()?, parts.next()?))
}

/// An upload's place in the bucket. Its name may yet get it passed over.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BundleKey {
    pub app: App,
    pub path: String,
}

impl BundleKey {
    pub fn parse(key: &str) -> Option<Self> {
        match Key::parse(key)? {
            Key::Bundle(bundle) => Some(bundle),
            _ => None,
        }
    }

    pub fn key(&self) -> String {
        format!("{}/{}", self.app, self.path)
    }

    pub fn form(&self) -> Form {
        Form::of(&self.path)
    }

    /// The label that the upload gets unless other bytes have it. Globs match this.
    pub fn name(&self) -> Label {
        let stem = self.form().stem(&self.path).replace('/', "-");
        let clean = stem.replace(|c| !is_plain(c), "_");
        let fits = clean.trim() == stem && (1..=MAX_LABEL).contains(&stem.chars().count());
        if fits { Label::known(stem) } else { suffixed(clean.trim(), &sha256(&self.path)[..8]) }
    }

    /// The labels to try for these bytes, in order.
    pub fn labels(&self, sha256: &str) -> Vec<Label> {
        labels_for(self.name(), sha256)
    }

    /// The key of the copy of one version of the upload. Nothing else is ever written there.
    pub fn copy(&self, version: &str) -> String {
        copy_key(&self.app, &format!("{version}/{}", self.path), self.form())
    }
}

/// The labels to try for some bytes, in order: the one that is wanted, and then that with a suffix.
pub fn labels_for(wanted: Label, sha256: &str) -> Vec<Label> {
    let digests = [8, 16, 64].map(|digits| suffixed(&wanted, &sha256[..digits.min(sha256.len())]));
    [wanted].into_iter().chain(digests).collect()
}

/// The key of beanpole's copy of the bundle that came from this `origin`.
pub fn copy_key(app: &App, origin: &str, form: Form) -> String {
    format!("{BUNDLES}{app}/{}.{}", &sha256(origin)[..32], form.ending())
}

/// The application whose copy this is, if the key has the very shape that beanpole writes.
pub fn copy_owner(key: &str) -> Option<App> {
    let (app, file) = key.strip_prefix(BUNDLES)?.split_once('/')?;
    let (id, extension) = file.split_once('.')?;
    let ours = id.len() == 32 && id.bytes().all(|b| b.is_ascii_hexdigit());
    (ours && extension == Form::of(file).ending()).then(|| App::known(app))
}

/// Whether a character is safe to send. Beanstalk has refused emoji, and XML cannot carry controls.
pub fn is_plain(c: char) -> bool {
    !c.is_control() && c < '\u{fffd}'
}

fn suffixed(name: &str, digest: &str) -> Label {
    let head: String = name.chars().take(MAX_LABEL - digest.len() - 1).collect();
    Label::known(if head.is_empty() { digest.into() } else { format!("{head}-{digest}") })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn name(key: &str) -> String {
        BundleKey::parse(key).unwrap().name().to_string()
    }

    #[test]
    fn the_label_is_the_path_without_its_extension() {
        assert_eq!(name("shop/v1.4.2.zip"), "v1.4.2");
        assert_eq!(name("shop/release/é 1+2.WAR"), "release-é 1+2");
    }

    #[test]
    fn long_names_that_differ_late_stay_distinct() {
        let long = "x".repeat(300);
        assert_ne!(name(&format!("shop/{long}1.zip")), name(&format!("shop/{long}2.zip")));
    }

    #[test]
    fn our_own_and_stray_keys_mean_nothing() {
        for key in [".beanpole/bundles/a/b.zip", "v1.zip", "/v1.zip", "a/b.txt", "a/b/beanpole.yml"]
        {
            assert_eq!(Key::parse(key), None, "{key}");
        }
    }

    proptest! {
        #[test]
        fn any_key_gives_valid_distinct_labels(path in "(?s).{0,300}") {
            let key = BundleKey::parse(&format!("shop/{path}.zip")).unwrap();
            let labels = key.labels(&sha256("bytes"));
            for (at, label) in labels.iter().enumerate() {
                prop_assert!(label.parse::<Label>().is_ok(), "{label:?}");
                prop_assert!(!labels[..at].contains(label));
            }
            prop_assert_eq!(copy_owner(&key.copy("1")), Some(key.app));
        }
    }
}
