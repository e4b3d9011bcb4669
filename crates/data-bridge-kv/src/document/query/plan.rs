//! Chooses among the lookups that the indexes allow.
//!
//! It keeps no statistics, which could be out of date. Where it has a choice it walks the lookups
//! side by side until one ends. An entry costs a small part of what its document does, so that adds
//! little to reading the winner's documents.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::filter::Filter;
use super::lookup::{Lookup, Several, Width, list_of_several};
use super::ordered::{Lead, Ordering};
use super::place::Sort;
use super::source::{View, Walk};
use crate::Result;
use crate::document::index::schema::{Index, Schema};
use crate::document::json::order::Key;

pub(super) enum Plan {
    /// Find the matches in id order, through the lookup or else by a scan; then sort if asked to.
    ById(Option<Lookup>),
    ByIndex(Ordering),
}

pub(super) struct Planner<'a, 'v> {
    pub(super) view: &'a mut View<'v>,
    pub(super) schema: &'a Schema,
}

impl Planner<'_, '_> {
    pub(super) fn plan(&mut self, filter: &Filter, sorts: &[Sort], limit: usize) -> Result<Plan> {
        let conjuncts = filter.conjuncts();
        let (mut lookups, mut orderings) = (SmallVec::<[Lookup; 1]>::new(), Vec::new());
        for index in self.schema.indexes.iter().filter(|index| index.serves_queries()) {
            let (lookup, ordering) = self.on_index(index, conjuncts, sorts, limit)?;
            lookups.extend(lookup);
            orderings.extend(ordering);
        }
        orderings.sort_by_key(|it: &Ordering| (it.lookup.conditions, it.lead));
        if let Some(best) = orderings.pop_if(|best| best.lookup.conditions == conjuncts.len()) {
            return Ok(Plan::ByIndex(best));
        }
        for conjunct in conjuncts {
            if let Filter::Any(branches) = conjunct {
                lookups.extend(self.union(branches, conjuncts.len() == 1)?);
            }
        }
        let is_same =
            |a: &Lookup, b: &Lookup| a.index_ids == b.index_ids && a.conditions == b.conditions;
        let is_ordered = |lookup: &Lookup| orderings.iter().any(|it| is_same(&it.lookup, lookup));
        // A query that can stop at its limit reads about `limit × documents / matches` documents
        // through the wrong index, and `matches` through the right one.
        let can_stop = !orderings.is_empty()
            || (sorts.is_empty() && lookups.iter().any(Lookup::is_in_id_order));
        let most_entries = |this: &Self| match can_stop && limit < usize::MAX {
            true => limit.max(1).saturating_mul(this.rough_documents()).isqrt(),
            false => usize::MAX,
        };
        let obvious = lookups.iter().position(|it| {
            it.is_in_id_order() && it.spans.iter().all(|it| it.width == Width::Claim)
        });
        let obvious = obvious.or_else(|| {
            let has_no_rival = lookups.iter().all(is_ordered) || orderings.is_empty();
            let is_best = |it: &Lookup| {
                lookups.len() == 1
                    || (it.conditions == conjuncts.len() && (it.is_in_id_order() || !can_stop))
            };
            lookups.iter().position(is_best).filter(|_| has_no_rival)
        });
        let winner = match obvious {
            None if !lookups.is_empty() => {
                let most_entries = most_entries(self);
                self.race(&lookups, most_entries, orderings.is_empty())?
            }
            obvious => obvious,
        };
        let winner = winner.map(|nth| lookups.swap_remove(nth));
        orderings.retain(|it| winner.as_ref().is_none_or(|winner| is_same(&it.lookup, winner)));
        Ok(orderings.pop().map_or(Plan::ById(winner), Plan::ByIndex))
    }

    /// The narrowest lookup for all matches of `filter`, if the indexes allow any.
    pub(super) fn lookup(&mut self, filter: &Filter, limit: usize) -> Result<Option<Lookup>> {
        Ok(match self.plan(filter, &[], limit)? {
            Plan::ById(lookup) => lookup,
            Plan::ByIndex(ordering) => Some(ordering.lookup),
        })
    }

    fn rough_documents(&self) -> usize {
        self.view.rough_rows() / (1 + self.schema.live().count())
    }

    /// The lookup with the fewest entries, unless all have more than `most_entries`. It then
    /// `must_choose` the one in id order that has got furthest through the ids, or gives none.
    fn race(
        &mut self,
        lookups: &[Lookup],
        most_entries: usize,
        must_choose: bool,
    ) -> Result<Option<usize>> {
        let mut walks =
            Vec::from_iter(lookups.iter().map(|it| (Walk::glancing(it.all_spans()), Key::new())));
        for _ in 0..=most_entries {
            for (nth, (walk, reached)) in walks.iter_mut().enumerate() {
                let Some(key) = walk.next_key(self.view)? else { return Ok(Some(nth)) };
                *reached = key;
            }
        }
        let in_order =
            (0..lookups.len()).filter(|nth| must_choose && lookups[*nth].is_in_id_order());
        Ok(in_order.max_by_key(|nth| &walks[*nth].1))
    }

    fn union(&mut self, branches: &[Filter], is_alone: bool) -> Result<Option<Lookup>> {
        let mut union = Lookup { exact: is_alone, conditions: 1, ..Lookup::default() };
        let mut lists = BTreeMap::new();
        for branch in branches {
            let Some(lookup) = self.lookup(branch, usize::MAX)? else { return Ok(None) };
            union.spans.extend(lookup.spans);
            union.exact &= lookup.exact && lookup.set_aside.is_none();
            union.index_ids.extend(lookup.index_ids);
            lists.extend(lookup.set_aside.map(|list| (list.start.clone(), list)));
        }
        union.spans.extend(lists.into_values());
        Ok(Some(union))
    }

    /// How the index narrows the search, and how it orders it, if it does either.
    fn on_index(
        &mut self,
        index: &Index,
        conjuncts: &[Filter],
        sorts: &[Sort],
        limit: usize,
    ) -> Result<(Option<Lookup>, Option<Ordering>)> {
        let is_sorted = sorts.first().is_some_and(|sort| index.fields.contains(&sort.field));
        let is_first =
            |it: &Filter| matches!(it, Filter::Field(field, _) if *field == index.fields[0]);
        if !is_sorted && !conjuncts.iter().any(is_first) {
            return Ok((None, None));
        }
        let narrowed = |fields, several| Lookup::new(index, fields, conjuncts, several);
        let mut several = if index.has_several { Several::Included } else { Several::Absent };
        let mut lookup = narrowed(index.fields.len(), several);
        let would_gain = match lookup.conditions {
            0 => limit == usize::MAX,
            _ => is_sorted || !lookup.is_in_id_order(),
        };
        if index.has_several && index.lists_several && would_gain {
            several = self.several_in(index)?;
            lookup = narrowed(index.fields.len(), several);
        }
        let ordering = Lead::of(index, lookup.equal_fields, sorts).and_then(|lead| {
            // A document with several values sorts by one that may lie outside the filter's spans.
            let lookup = if several == Several::Included {
                narrowed(lead.skipped, several)
            } else {
                lookup.clone()
            };
            Ordering::new(index, lookup, lead, several)
        });
        Ok((Some(lookup).filter(|lookup| lookup.conditions > 0), ordering))
    }

    /// Looks at how many documents have several entries now.
    fn several_in(&mut self, index: &Index) -> Result<Several> {
        let most = (4 * self.rough_documents().isqrt()).max(8);
        Ok(match Walk::glancing([list_of_several(index)].into()).count(self.view, most + 1)? {
            // A transaction must read the list all the same, to conflict with an addition to it.
            0 if matches!(self.view, View::Snapshot(..)) => Several::Absent,
            count if count <= most => Several::SetAside,
            _ => Several::Included,
        })
    }
}
