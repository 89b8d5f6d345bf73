//! What a change of an entry's templates consists of. Each content goes through the wave, and has
//! evidence of its own.

use std::collections::BTreeMap;

use crate::{
    model::{Digest, Entry, LayerMark, Salt, SettingsRecord, TemplateRef},
    plan::input::EnvInput,
};

type Layers = BTreeMap<String, LayerMark>;

/// One thing that a wave carries: the text of one template, or an entry's list of templates.
#[derive(Clone, Debug, PartialEq)]
pub struct Content<'a> {
    pub kind: ContentKind<'a>,
    pub digest: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ContentKind<'a> {
    /// A template is new to the list, or has a new content.
    Edit(&'a TemplateRef),
    /// A template has left the list, or their order has changed.
    List,
}

impl<'a> Content<'a> {
    pub fn template(&self) -> Option<&'a TemplateRef> {
        match self.kind {
            ContentKind::Edit(template) => Some(template),
            ContentKind::List => None,
        }
    }
}

/// How an entry's `new` templates differ from the `old` ones that an environment took.
pub fn changes<'a>(cx: EnvInput, entry: &'a Entry, old: &Layers, new: &Layers) -> Vec<Content<'a>> {
    let edit = |template: &'a TemplateRef| {
        let (name, mark) = new.get_key_value(&template.to_string())?;
        let is_new = old.get(name).is_none_or(|old| old.digest != mark.digest);
        is_new.then(|| Content { kind: ContentKind::Edit(template), digest: mark.digest.clone() })
    };
    entry.templates.iter().filter_map(edit).chain(list_changes(cx, old, new)).collect()
}

/// The templates that have left the list, and any new order. An entry that has no template any more
/// lets go of its values, which is no change.
pub fn list_changes(cx: EnvInput, old: &Layers, new: &Layers) -> Vec<Content<'static>> {
    if new.is_empty() {
        return Vec::new();
    }
    let salt = &cx.input.app.salt;
    let dropped = old.keys().filter(|name| !new.contains_key(*name));
    let mut digests = Vec::from_iter(dropped.map(|name| without(salt, name)));
    if let (Some(before), Some(after)) = (order(old, new), order(new, old))
        && before != after
    {
        digests.push(in_order(salt, after));
    }
    digests.into_iter().map(|digest| Content { kind: ContentKind::List, digest }).collect()
}

/// The changes of its list that an environment holds, and that have yet to pass a watch there.
pub fn held_list_changes(cx: EnvInput, record: &SettingsRecord) -> Vec<Digest> {
    let salt = &cx.input.app.salt;
    let order = order(&record.layers, &record.layers).map(|names| in_order(salt, names));
    record.dropped.iter().map(|name| without(salt, name)).chain(order).collect()
}

fn without(salt: &Salt, name: &str) -> Digest {
    salt.digest(["without", name])
}

fn in_order(salt: &Salt, names: Vec<&str>) -> Digest {
    salt.digest(["in the order"].into_iter().chain(names))
}

/// The order of those layers that `others` has too, if that was recorded.
fn order<'a>(layers: &'a Layers, others: &Layers) -> Option<Vec<&'a str>> {
    let shared = layers.iter().filter(|(name, _)| others.contains_key(*name));
    let places: Option<BTreeMap<_, _>> =
        shared.map(|(name, it)| Some((it.place?, &**name))).collect();
    Some(places?.into_values().collect())
}

/// Whether an environment has taken just these templates, in this order.
pub fn has_list(taken: &Layers, templates: &[TemplateRef]) -> bool {
    let is_in_place = |(place, template): (usize, &TemplateRef)| {
        taken.get(&template.to_string()).is_some_and(|it| it.place.is_none_or(|it| it == place))
    };
    taken.len() == templates.len() && templates.iter().enumerate().all(is_in_place)
}
