//! The fuzz check for the site records and the ban table in `state`.

use std::fs;

use tempfile::TempDir;

use super::{bans::restore_saved_bans, robots_pool::RobotsPool, state::StateDirectory};
use crate::{
    domain::{crawler::Catalogue, limit::LimitTables},
    fuzz::{FuzzCheck, contains_bytes, to_seeds},
    support::time::Timestamp,
};

impl FuzzCheck {
    pub(crate) const STATE_FILES: Self = Self {
        check_input: check_state_files,
        build_seeds: || {
            to_seeds(&[
                r#"{"format":2,"site":"a","robots":"User-agent: *","replaced":[["b",7]],
                "incomplete_until":9,"parts":{"own":"","lists":[[1,"a","b"]],"list_history":{
                "fingerprints":{"abot":1},"grace_by_token":{"abot":9},"grace_until":9,
                "incomplete_until":0,"replaced":[[2,9]]}}}"#,
                r#"{"format":1,"bans":[{"site":"a","client":"2001:db8::1","crawler":"ABot",
                "expires_at":9000000000000000000,"is_manual":true,"is_lifted":false,"version":3,
                "modified_at":5}]}"#,
            ])
        },
    };
}

fn check_state_files(input: &[u8]) {
    thread_local! {
        static DIRECTORY: TempDir = tempfile::tempdir().expect("a directory can be created");
    }
    let directory = DIRECTORY.with(|directory| directory.path().to_owned());
    // The conditions avoid file writes for most inputs of the target's other checks.
    if contains_bytes(input, "\"robots\"") {
        let state = StateDirectory::new(directory.clone());
        state.verify_writable().expect("the directory is writable");
        fs::write(state.get_site_path("a"), input).expect("the directory is writable");
        if let Ok(saved) = state.load_site("a", &mut RobotsPool::default()) {
            let lists = saved.expect("the record exists").history.lists;
            lists.has_grace(Catalogue::builtin().identify_agent(b"ABot/1"), Timestamp(1));
            lists.list_versions();
        }
    }
    if contains_bytes(input, "\"bans\"") {
        fs::write(directory.join("bans.json"), input).expect("the directory is writable");
        let (tables, copy, now) =
            (LimitTables::default(), LimitTables::default(), Timestamp::now());
        restore_saved_bans(&directory, &tables);
        copy.bans.restore_entries(tables.bans.export_entries(now), now);
        assert_eq!(copy.bans.list_active(now).len(), tables.bans.list_active(now).len());
    }
}
