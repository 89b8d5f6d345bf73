//! Blue/green: a new wish goes to the idle side, and the CNAMEs swap once it is proven.

use std::collections::BTreeSet;

use super::{Need, Wait, course::Helm, member::Member, settings::Reach};
use crate::model::{
    manifest::Entry,
    notice::{Kind, Notice, Subject},
    record::{LayerMark, Reason, Rest, Served, Wish},
    text::list,
};

const MAX_ONCE_LIVE: usize = 20;

impl Helm<'_> {
    pub fn is_live(&self, member: &Member) -> bool {
        member.env.zip(self.entry.cname_prefix.as_ref()).is_some_and(|(env, p)| env.holds(p))
    }

    pub fn steer_pair(&mut self, [blue, green]: [&mut Member; 2]) -> Result<(), Need> {
        let (live, idle) = if self.is_live(green) { (green, blue) } else { (blue, green) };
        self.note_live(live, idle);
        self.judge_swap(live, idle)?;
        if self.course.hold.is_none() && self.scene.suspends(self.entry, &self.course) {
            self.waits.push(Wait::Suspended);
        } else if !self.course.pair.is_swapping() {
            let obstacle = match self.is_live(live) {
                true => self.serve(live, idle)?,
                false => self.launch_live_side([live, idle])?,
            };
            let trouble = obstacle.as_ref().filter(|wait| wait.is_trouble());
            self.say_once("pair", trouble.map(|w| Notice::new(Kind::ChangeRefused, w.to_string())));
            self.waits.extend(obstacle);
        }
        self.course.pair.idle_changed |= idle.record.op.is_some();
        self.waits.extend(self.swap_wait());
        Ok(())
    }

    /// Whoever holds the prefix is live, however it got there.
    fn note_live(&mut self, live: &mut Member, idle: &Member) {
        if !self.is_live(live) || self.course.pair.live.as_ref() == Some(&live.name) {
            return;
        }
        let pair = &mut self.course.pair;
        pair.previous = idle.record.running.clone();
        pair.idle_changed = idle.record.op.is_some();
        if pair.live.replace(live.name.clone()).is_none() {
            return;
        }
        pair.once_live.splice(..0, pair.previous.clone());
        pair.once_live.truncate(MAX_ONCE_LIVE);
        // Health without traffic does not count towards a soak.
        live.record.healthy_since = live.record.healthy_since.map(|_| self.scene.now);
        if pair.swap.as_ref().is_none_or(|swap| swap.to != live.name) {
            let message = format!("Someone else swapped the CNAMEs, and {} is live", live.name);
            let notice = Notice::new(Kind::OutsideChange, message).change(Subject::Swap);
            self.notices.push(Notice { label: live.record.running.clone(), ..notice });
            // That answers whatever wish was on its way, and what now runs there is no drift.
            pair.served = pair.aim.take().or(pair.served.take());
            // A version that it is about to leave is not one to keep it on.
            let staying = live.record.owed.is_none() && live.record.deploying().is_none();
            live.record.done = mirror(live).filter(|_| staying);
        }
    }

    /// The side that takes the prefix is launched first. The other follows once that one is live.
    fn launch_live_side(&self, [blue, green]: [&mut Member; 2]) -> Result<Option<Wait>, Need> {
        let (target, prefix) = (self.course.target(), self.entry.cname_prefix.as_deref());
        if blue.record.op.is_some() || green.record.op.is_some() {
            return Ok(None);
        }
        let may_launch =
            |side: &Member| side.is_missing() && self.entry.create && !side.record.launched;
        let side = match (blue.is_missing(), green.is_missing()) {
            (true, true) => blue,
            _ if may_launch(blue) => blue,
            _ if may_launch(green) => green,
            _ => return Ok(Some(Wait::NoLiveSide { prefix: prefix.unwrap_or_default().into() })),
        };
        side.launch(self.entry, target.as_ref(), prefix).map(|()| None)
    }

    /// Brings the wish to whichever side is live. Returns what keeps a swap from being sent.
    fn serve(&mut self, live: &mut Member, idle: &mut Member) -> Result<Option<Wait>, Need> {
        if self.swap_back(live, idle) {
            return Ok(None);
        }
        let Some(live_rest) = self.maintain(live, live.record.done.clone())? else {
            return Ok(None);
        };
        let Some(aim) = self.aim(live)? else {
            return self.maintain(idle, None).map(|_| None);
        };
        let release = self.new_version(&aim, live, idle);
        if idle.is_missing() {
            let sound = mirror(live).filter(|wish| !live.record.bad.contains(&wish.label));
            idle.launch(self.entry, release.clone().or(sound).as_ref(), None)?;
        }
        if self.live_will_do(&aim, release.as_ref(), live, live_rest) {
            live.record.done = release.or(live.record.done.take());
            let pair = &mut self.course.pair;
            (pair.served, pair.aim, pair.failed) = (Some(aim), None, false);
            idle.waits.push(Wait::Idle);
            return self.maintain(idle, None).map(|_| None);
        }
        if self.course.pair.aim.replace(aim.clone()).as_ref() != Some(&aim) {
            (self.course.pair.failed, idle.record.done) = (false, None);
        }
        let wish = release.clone().or_else(|| mirror(live));
        if !self.prepare(wish.as_ref(), live, idle)? {
            return Ok(Some(Wait::IdleNotReady { side: idle.name.clone() }));
        }
        let unproven = self.unproven(idle);
        if unproven.is_none() {
            let cause = release.map_or_else(|| settings_cause(idle, live), |wish| wish.cause());
            self.swap_forward(live, idle, aim, cause);
        }
        Ok(unproven)
    }

    /// A side that takes no new wish still gets its rollback and, unless held, its repairs.
    /// Returns where its settings stand, if it is free.
    fn maintain(&self, side: &mut Member, keep: Option<Wish>) -> Result<Option<Rest>, Need> {
        side.record.redo = false;
        let rest = match self.course.hold {
            Some(_) => {
                let Some(env) = side.free() else { return Ok(None) };
                side.roll_back(env).map(|()| Some(Rest::Met))?
            }
            None => {
                let keep = keep.filter(|_| self.course.wish.is_some());
                side.advance(self.entry, keep.as_ref(), Reach::RepairsOnly)?
            }
        };
        Ok(rest.filter(|_| side.record.op.is_none()))
    }

    /// What should be live, unless a template is unreadable. A hold wishes for no settings, so
    /// they are looked at afresh when it ends.
    fn aim(&self, live: &Member) -> Result<Option<Served>, Need> {
        let settings = match self.course.hold {
            Some(_) => None,
            None => match live.wanted(self.entry)? {
                Ok(wanted) => Some(wanted.digest),
                Err(_) => return Ok(None),
            },
        };
        Ok(Some(Served { version: self.course.target(), settings }))
    }

    /// A version that has been served, or has failed, is no reason to leave the live side.
    fn new_version(&mut self, aim: &Served, live: &Member, idle: &Member) -> Option<Wish> {
        let wish = aim.version.as_ref()?;
        if [live, idle].iter().any(|side| side.record.bad.contains(&wish.label)) {
            self.waits.push(Wait::VersionFailed { label: wish.label.clone() });
            return None;
        }
        let served = self.course.pair.served.as_ref().and_then(|served| served.version.as_ref());
        (served != Some(wish)).then(|| wish.clone())
    }

    fn live_will_do(&self, aim: &Served, new: Option<&Wish>, live: &Member, rest: Rest) -> bool {
        let asked_for = self.course.hold.as_ref().and_then(|hold| hold.side.as_ref());
        let has_version = new.is_none_or(|wish| {
            live.record.running.as_ref() == Some(&wish.label)
                && asked_for.is_none_or(|side| *side == live.name)
        });
        let same = |old: &Served| old.settings == aim.settings;
        has_version && (rest == Rest::Met || self.course.pair.served.as_ref().is_some_and(same))
    }

    /// Takes the idle side a step towards the wish, and returns whether it has arrived.
    fn prepare(&self, wish: Option<&Wish>, live: &Member, idle: &mut Member) -> Result<bool, Need> {
        let frozen = match &self.course.hold {
            Some(hold) => hold.side.is_some() || !live.has_its_settings(self.entry)?,
            None => false,
        };
        let rest = match frozen {
            true => idle.obey_hold(self.entry, wish).map(|()| Some(Rest::Met))?,
            false => idle.advance(self.entry, wish, Reach::All)?,
        };
        // Stuck settings do not keep a later release back, if the swap would change no setting.
        let passable = wish.map(|wish| &wish.label) != live.record.running.as_ref()
            && differing(idle, live).is_empty();
        Ok((rest == Some(Rest::Met) || (rest == Some(Rest::Stuck) && passable))
            && idle.env.is_some_and(|env| env.is_ready())
            && idle.record.is_at_rest()
            && wish.is_none_or(|wish| !idle.lacks(wish) && !idle.record.bad.contains(&wish.label)))
    }

    /// Why a side that has the wish may not go live yet. An operator's hold needs only one look.
    fn unproven(&self, idle: &Member) -> Option<Wait> {
        let record = &idle.record;
        let sound = record.mixed.is_empty() && idle.env.is_some_and(|e| record.policy.passes(e));
        let Some(healthy) = record.healthy_since.filter(|_| sound) else {
            return Some(Wait::IdleUnhealthy { side: idle.name.clone() });
        };
        let until = healthy.max(record.since) + self.entry.watch;
        (self.course.hold.is_none() && self.scene.now < until).then_some(Wait::Watching { until })
    }
}

impl Member<'_> {
    /// Whether it holds the settings that are wished for. Asking changes nothing.
    fn has_its_settings(&self, entry: &Entry) -> Result<bool, Need> {
        let Some(env) = self.env else { return Ok(false) };
        let record = self.record.clone();
        let mut copy = Member { record, ..Member::new(self.scene, &self.name, self.entry) };
        Ok(copy.settings(env, entry, None, Reach::RepairsOnly)? == Some(Rest::Met))
    }

    /// The templates as this side has taken them, where the other has not.
    pub fn layers_unlike(&self, other: &Member) -> Vec<&LayerMark> {
        let theirs = &other.record.settings.layers;
        (self.record.settings.layers.iter())
            .filter(|(name, mark)| theirs.get(*name).is_none_or(|m| m.digest != mark.digest))
            .map(|(_, mark)| mark)
            .collect()
    }
}

/// The options for which the two sides were last given different values.
pub(super) fn differing(one: &Member, other: &Member) -> Vec<String> {
    let [one, other] = [one, other].map(|side| &side.record.settings.memos);
    let keys: BTreeSet<_> = one.keys().chain(other.keys()).collect();
    (keys.into_iter())
        .filter(|key| one.get(key).map(|memo| &memo.wish) != other.get(key).map(|memo| &memo.wish))
        .map(ToString::to_string)
        .collect()
}

fn settings_cause(idle: &Member, live: &Member) -> String {
    match idle.layers_unlike(live).as_slice() {
        [] => "the manifest".into(),
        marks => list(marks.iter().map(|mark| &mark.revision)),
    }
}

fn mirror(live: &Member) -> Option<Wish> {
    Some(Wish { label: live.record.running.clone()?, reason: Reason::Mirror })
}
