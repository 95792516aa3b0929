//! Plans a variant that is split: places the most promising routes, and keeps the best.

use super::blocks::Blocks;
use super::model::{Candidate, IN_THE_WAY, Job, MEASURE, Variant, with_rooms};
use super::watcher::Watcher;
use crate::collision::first_collision;
use crate::effort::Effort;
use crate::options::Options;
use crate::planned::{Changes, Planned};
use crate::sharing::{self, Sharing};
use crate::target::Targets;
use crate::tflite::{Draft, Footprint, Route, SplitSettings, Splitter, largest};
use std::sync::Arc;
use tensorheap::plan::Budget;

/// The most work for finding routes, and for placing them: up to three seconds each.
const MOST_WORK: Budget = Budget::new(3 * Budget::DEFAULT.work());
/// The work for placing is shared among this many attempts.
const ATTEMPTS: u64 = 16;
/// Which stages have their strips reversed, a bit for each: mostly every second one.
const TURNS: [u64; 5] =
    [0xaaaa_aaaa_aaaa_aaaa, 0, 0x5555_5555_5555_5555, 0x6666_6666_6666_6666, 0xcccc_cccc_cccc_cccc];
/// How many routes with the same stages are placed. They tend to pack alike.
const MOST_ALIKE: usize = 2;

/// A route that has been placed.
struct Placed {
    variant: Variant,
    sharing: Sharing,
    offsets: Vec<u64>,
    candidate: Candidate,
}

/// A search among the routes that suit some of the targets.
struct Search<'s, 'i> {
    job: &'s Job<'s, 'i>,
    source: &'s Variant,
    settings: SplitSettings,
    splitter: &'s Splitter<'s>,
    /// For each attempt.
    budget: Budget,
    /// The tail of the source.
    persistent: u64,
    /// What the plan without a split needs.
    rival: &'s [Footprint],
    /// The least that a plan has needed on the search's own targets.
    size: u64,
    /// Of this search and those before it.
    best: &'s mut Option<Placed>,
}

impl<'i> Job<'_, 'i> {
    /// The best split of `source`, if one needs less than `rival`. With a capacity, that is the
    /// split with the least work that fits.
    pub(super) fn split(
        &self,
        source: &Variant,
        rival: &Planned<'_>,
        watcher: &mut Watcher<'_>,
    ) -> Option<Planned<'i>> {
        let (model, rival) = (&*source.model, &rival.runtime.as_ref()?.footprints);
        let (searches, budget) = (self.split_settings()?, self.options.budget.min(MOST_WORK));
        let unplanned = model.footprints(&model.timeline, None, self.targets, watcher.replay());
        let mut best = None;
        for &settings in &searches {
            let own = ..settings.targets.builds.len();
            let mut search = Search {
                job: self,
                source,
                settings,
                splitter: &Splitter::new(model, settings)?,
                budget: Budget::new(budget.work() / ATTEMPTS / searches.len() as u64),
                persistent: largest(&unplanned[own]).persistent,
                rival,
                size: largest(&rival[own]).to_reserve(),
                best: &mut best,
            };
            search.run(budget, watcher);
        }

        let Placed { variant, sharing, offsets, candidate } = best?;
        let timeline = variant.model.timeline.clone();
        let mut planned =
            Planned::of_views(self.input, &timeline.entries, &offsets, sharing, self.unit);
        let collision = first_collision(&planned.entries, |_| true, &planned.sharing).ok()?;
        debug_assert!(collision.is_none(), "{collision:?}");
        collision.is_none().then_some(())?;
        if !self.unknown_scratch(&variant.model, &timeline).is_empty() {
            planned.warnings.push(format!("{IN_THE_WAY}, so {MEASURE}"));
        }
        Some(self.finish(planned, &variant, timeline, Some(candidate)))
    }

    /// What each search is for.
    fn split_settings(&self) -> Option<Vec<SplitSettings>> {
        let Options { extra_work, kernels, capacity, .. } = *self.options;
        let (targets, unit, overlaps) = (self.targets, self.unit, self.overlaps());
        let mut all = vec![SplitSettings { targets, unit, overlaps, extra_work: extra_work? }];
        // Overlaps that save at each step may not all fit one plan.
        all.extend(overlaps.map(|_| SplitSettings { overlaps: None, ..all[0] }));
        // A split that does nothing for the ESP32-S3 may do much for the others.
        if kernels.is_none() && capacity.is_none() {
            all.push(SplitSettings {
                targets: targets.light_and_heavy()[0],
                overlaps: None,
                ..all[0]
            });
        }
        Some(all)
    }
}

impl Search<'_, '_> {
    fn run(&mut self, budget: Budget, watcher: &mut Watcher<'_>) {
        if self.is_done() {
            return;
        }
        let room =
            self.job.options.capacity.map(|capacity| capacity.saturating_sub(self.persistent));
        let mut routes = self.splitter.routes(room, budget, &mut || watcher.goes_on());
        if let Some(room) = room {
            routes.sort_by_key(|route| (route.work, route.persistent));
            self.try_routes(&routes, room, watcher);
        }
        routes.sort_by_key(|route| (route.size, route.work));
        self.try_routes(&routes, u64::MAX, watcher);
    }

    fn is_done(&self) -> bool {
        let fits = |best: &Placed| self.job.fits(&best.candidate.footprints);
        self.job.options.capacity.is_some() && self.best.as_ref().is_some_and(fits)
    }

    /// Places those of `routes` that could be better than the best, and have a size within `room`.
    fn try_routes(&mut self, routes: &[Route], mut room: u64, watcher: &mut Watcher<'_>) {
        let (mut attempts, mut tried) = (0, Vec::<&Route>::new());
        for route in routes {
            let alike = tried.iter().filter(|other| other.is_like(route)).count();
            if route.size > room || !self.could_win(route) || alike == MOST_ALIKE {
                continue;
            }
            tried.push(route);
            let turns =
                TURNS.map(|bits| bits & u64::MAX >> 64_usize.saturating_sub(route.stage_count()));
            for (index, &bits) in turns.iter().enumerate() {
                let is_late = attempts >= ATTEMPTS || self.best.is_some() && !watcher.goes_on();
                if is_late || self.is_done() {
                    return;
                }
                if turns[..index].contains(&bits) || !self.could_win(route) {
                    continue;
                }
                let turned =
                    self.splitter.turned(route, bits, &mut Effort::new(self.budget, &mut || true));
                if let Some(turned) = turned.filter(|it| it.size <= room && self.could_win(it)) {
                    attempts += 1;
                    self.place(&turned, watcher);
                }
            }
            // A route that is hardly smaller would miss the capacity as this one has.
            if room < u64::MAX {
                room = route.size - route.size / 100;
            }
        }
    }

    fn could_win(&self, route: &Route) -> bool {
        self.persistent + route.size < self.size
    }

    fn place(&mut self, route: &Route, watcher: &mut Watcher<'_>) -> Option<()> {
        let job = self.job;
        let draft = self.source.draft.clone().unwrap_or_else(|| Draft::of(&job.original));
        let (draft, split) = self.splitter.apply(route, draft);
        let model = Arc::new(draft.model(&job.original).ok()?);
        let changes = Changes { split: Some(split), ..self.source.changes.clone() };
        let variant = Variant { model, draft: Some(draft), changes };

        let (model, timeline) = (&variant.model, &variant.model.timeline);
        let overlaps = job.overlaps().map(|it| timeline.overlaps(&model.contents, it));
        let mut sharing =
            Sharing { overlaps: overlaps.unwrap_or_default(), views: model.views(timeline) };
        sharing.views.retain(|view| view.offset % job.unit == 0);
        let tail = self.persistent + route.persistent;
        let enough = job.options.capacity.map_or(0, |capacity| capacity.saturating_sub(tail));

        for rooms in self.room_targets() {
            let [light, heavy] = rooms.map(|targets| model.scratch_rooms(timeline, targets));
            let counts = [timeline.entries.len(), light.len()];
            let entries = with_rooms(&timeline.entries, [light, heavy].concat());
            let blocks =
                Blocks::new(&sharing::spans(&entries, job.unit).0, counts, &sharing, job.unit)?;
            let mut ask = || watcher.goes_on();
            let mut offsets =
                blocks.place(enough, job.unit, &mut Effort::new(self.budget, &mut ask));
            offsets.truncate(timeline.entries.len());
            let candidate = job.candidate(model, timeline, model.tensor_offsets(&offsets), watcher);
            self.offer(Placed {
                variant: variant.clone(),
                sharing: sharing.clone(),
                offsets,
                candidate,
            });
        }
        Some(())
    }

    /// The ways to leave room for scratch, each as light and heavy targets: the same room for all,
    /// or less for those that need less.
    fn room_targets(&self) -> impl Iterator<Item = [Targets; 2]> + use<> {
        let all = self.job.targets;
        let together = [all, Targets { builds: &[], ..all }];
        let apart = Some(all.light_and_heavy()).filter(|[_, heavy]| !heavy.builds.is_empty());
        (self.settings.targets.builds == all.builds).then_some(together).into_iter().chain(apart)
    }

    fn offer(&mut self, placed: Placed) {
        let (job, footprints) = (self.job, &placed.candidate.footprints);
        let size = |footprints: &[Footprint]| largest(footprints).to_reserve();
        if job.does_harm(&placed.candidate) || size(footprints) > size(self.rival) {
            return;
        }
        self.size = self.size.min(size(&footprints[..self.settings.targets.builds.len()]));
        let best = self.best.as_ref().map_or(self.rival, |best| &best.candidate.footprints);
        if job.rank(footprints) < job.rank(best) {
            *self.best = Some(placed);
        }
    }
}
