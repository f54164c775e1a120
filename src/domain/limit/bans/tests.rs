use std::net::{IpAddr, Ipv4Addr};

use super::*;

fn hours_to_timestamp(count: u64) -> Timestamp {
    Timestamp(0) + Duration::from_hours(count)
}

fn build_ban(client: usize, expires_at: Timestamp) -> CrawlerBan {
    let client = IpAddr::from(Ipv4Addr::from_bits(client as u32)).into();
    CrawlerBan { site: "site".into(), client, crawler: "bot".into(), expires_at }
}

#[test]
fn full_table_rejects_new_bans_until_entries_expire() {
    let bans = BanTable::default();
    assert!((0..MAX_BANS).all(|client| {
        bans.add_ban(build_ban(client, hours_to_timestamp(1)), hours_to_timestamp(0))
    }));
    assert!(!bans.add_ban(build_ban(MAX_BANS, hours_to_timestamp(1)), hours_to_timestamp(0)));
    assert_eq!(bans.rejected_count(), 1);
    assert!(bans.is_banned(&build_ban(0, hours_to_timestamp(1)).to_key(), hours_to_timestamp(0)));
    assert!(!bans.is_banned(&build_ban(0, hours_to_timestamp(1)).to_key(), hours_to_timestamp(1)));
    assert!(bans.add_ban(build_ban(MAX_BANS, hours_to_timestamp(2)), hours_to_timestamp(1)));
    assert_eq!(
        bans.list_active(hours_to_timestamp(1)),
        [build_ban(MAX_BANS, hours_to_timestamp(2))]
    );
    assert!(!bans.has_pending());
}

#[test]
fn automatic_ban_is_not_manual_and_does_not_replace_manual_ban() {
    let (bans, [now, soon, later]) = (BanTable::default(), [0, 1, 9].map(hours_to_timestamp));
    bans.add_manual_ban(build_ban(1, later), now);
    let expiries = [1, 2].map(|client| {
        bans.add_ban(build_ban(client, soon), now);
        bans.find_manual_expiry(|| build_ban(client, soon).to_key(), now)
    });
    assert_eq!(expiries, [Some(later), None]);
}

#[test]
fn lift_supersedes_ban_despite_clock_skew() {
    let (bans, now) = (BanTable::default(), hours_to_timestamp(0));
    let record = BanRecord {
        ban: build_ban(1, hours_to_timestamp(1)),
        is_manual: false,
        is_lifted: false,
        version: 900,
    };
    bans.mark_all_pending();
    assert!(bans.merge_remote(record.clone(), now));
    assert_eq!(bans.lift_bans(|_| true, now), [build_ban(1, hours_to_timestamp(1))]);
    assert!(!bans.merge_remote(record.clone(), now));
    assert_eq!(
        bans.collect_pending(9, |_| 5),
        [BanRecord { is_lifted: true, version: 901, ..record.clone() }]
    );
    bans.mark_sent(record.ban.to_key());
    assert!(!bans.has_pending());

    assert!(!bans.merge_remote(record, now));
    assert!(bans.has_pending(), "the lift must be resent if the store returns the stale ban");
    assert_eq!((bans.list_active(now), bans.entry_count()), (vec![], 0));
}

#[test]
fn lift_stays_pending_while_ban_is_in_flight() {
    let (bans, now) = (BanTable::default(), hours_to_timestamp(0));
    bans.mark_all_pending();
    bans.add_ban(build_ban(1, hours_to_timestamp(1)), now);
    let in_flight = bans.collect_pending(9, |_| 5);
    bans.lift_bans(|_| true, now);
    bans.mark_sent(in_flight[0].ban.to_key());
    assert!(bans.collect_pending(9, |_| 6)[0].is_lifted);
}

#[test]
fn lookup_takes_no_lock_after_the_last_ban_expires() {
    let (bans, [now, expiry]) = (BanTable::default(), [0, 1].map(hours_to_timestamp));
    let key = KeyDigest::from_key(build_ban(1, expiry).to_key());
    let takes_lock = |time| bans.read_unless_filtered(key, time).is_some();
    assert!(!takes_lock(now));
    bans.add_ban(build_ban(1, expiry), now);
    assert!(takes_lock(now) && !takes_lock(expiry));
}

#[test]
fn selection_counts_every_match_and_copies_only_the_latest() {
    let (bans, build_numbered) =
        (BanTable::default(), |index| build_ban(index, Timestamp(index as u64)));
    for index in 1..=100 {
        bans.add_ban(build_numbered(index), Timestamp(0));
    }
    let selection = bans.select_active(|ban| ban.expires_at.0 % 2 == 1, 3, Timestamp(20));
    assert_eq!(selection.latest, [99, 97, 95].map(build_numbered));
    assert_eq!(selection.total_count, 40);
}
