//! The buckets of a series around a change of the clocks.

use zscore_tests::Db;

/// Zones, and instants at which their clocks changed.
const CHANGES: [(&str, &str); 11] = [
    // By half an hour.
    ("Australia/Lord_Howe", "2018-03-31 15:00Z"),
    ("Australia/Lord_Howe", "2018-10-06 15:30Z"),
    ("America/Caracas", "2007-12-09 07:00Z"),
    // By an hour, at night.
    ("Europe/Berlin", "2018-03-25 01:00Z"),
    ("Europe/Berlin", "2018-10-28 01:00Z"),
    // By an hour, from or to midnight.
    ("America/Havana", "2018-03-11 05:00Z"),
    ("America/Havana", "2018-11-04 05:00Z"),
    ("America/Sao_Paulo", "2018-02-18 02:00Z"),
    ("America/Sao_Paulo", "2018-11-04 03:00Z"),
    // By a quarter of an hour, and by a whole day.
    ("Asia/Kathmandu", "1985-12-31 18:30Z"),
    ("Pacific/Apia", "2011-12-30 10:00Z"),
];

const BUCKET_MINUTES: [u32; 9] = [7, 20, 30, 45, 60, 90, 120, 150, 1440];

/// `ts` is in seconds from the epoch.
#[derive(Debug, PartialEq)]
struct Bucket {
    ts: i64,
    n: usize,
}

/// Fills `t` with the `at` of each minute `instant` of the four days around a change.
fn load_minutes(db: &mut Db, (zone, change): (&str, &str), at: &str) {
    let changes = format!(
        "SET timezone = '{zone}';
         SELECT extract(timezone FROM c) <> extract(timezone FROM c - interval '1 s') FROM CAST('{change}' AS timestamptz) c"
    );
    assert_eq!(db.text(&changes), "t", "{zone} at {change}");
    db.run(&format!(
        "SET timezone = 'UTC'; DROP TABLE IF EXISTS t;
         CREATE TABLE t AS SELECT {at} AS at
         FROM generate_series(-2880, 2880) n, LATERAL (SELECT timestamptz '{change}' + n * interval '1 minute') s(instant)"
    ));
}

/// The series that ends at `after` from the change.
fn buckets(db: &mut Db, (zone, change): (&str, &str), minutes: u32, after: &str) -> Vec<Bucket> {
    let rows = db.rows(&format!(
        "SELECT extract(epoch FROM ts)::bigint, n
         FROM zscore_series('t', 'at', bucket => '{minutes} minutes', time_zone => '{zone}',
                            until => timestamptz '{change}' + interval '{after}')"
    ));
    rows.iter().map(|row| Bucket { ts: row[0].parse().unwrap(), n: row[1].parse().unwrap() }).collect()
}

/// What is wrong with a series that should hold each of `rows` rows once, in order of time.
fn disorder(buckets: &[Bucket], rows: usize) -> Option<String> {
    if let Some(pair) = buckets.windows(2).find(|pair| pair[0].ts >= pair[1].ts) {
        return Some(format!("ts does not increase in {pair:?}"));
    }
    let counted: usize = buckets.iter().map(|bucket| bucket.n).sum();
    (counted != rows).then(|| format!("{counted} of {rows} rows are counted"))
}

/// The first bucket whose `n` is not the number of `instants` from its `ts` up to the next one.
fn miscount(buckets: &[Bucket], instants: &[i64]) -> Option<String> {
    let before = |ts: i64| instants.partition_point(|&instant| instant < ts);
    buckets.windows(2).find_map(|pair| {
        let rows = before(pair[1].ts) - before(pair[0].ts);
        (pair[0].n != rows).then(|| format!("{rows} rows lie between {pair:?}"))
    })
}

#[test]
fn a_bucket_of_instants_holds_the_rows_from_its_ts_to_the_next() {
    let mut db = Db::create();
    let mut faults = Vec::new();
    for change in CHANGES {
        load_minutes(&mut db, change, "instant");
        let seconds = db.floats("SELECT extract(epoch FROM at) FROM t ORDER BY at");
        let instants: Vec<i64> = seconds.into_iter().flatten().map(|second| second as i64).collect();
        for minutes in BUCKET_MINUTES {
            let buckets = buckets(&mut db, change, minutes, "4 days");
            let fault = disorder(&buckets, instants.len()).or_else(|| miscount(&buckets, &instants));
            faults.extend(fault.map(|fault| format!("{change:?}, {minutes} minutes: {fault}")));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_series_that_ends_near_a_change_has_just_the_buckets_that_are_finished() {
    let mut db = Db::create();
    let mut faults = Vec::new();
    for change in CHANGES {
        load_minutes(&mut db, change, "instant");
        let changed_at = db.float(&format!("SELECT extract(epoch FROM timestamptz '{}')", change.1)) as i64;
        for minutes in BUCKET_MINUTES {
            let whole = buckets(&mut db, change, minutes, "4 days");
            for after in [-600, 600] {
                let finished = whole.iter().skip(1).take_while(|next| next.ts <= changed_at + after).count();
                if buckets(&mut db, change, minutes, &format!("{after} s")) != whole[..finished] {
                    faults.push(format!("{change:?}, {minutes} minutes, until {after} s after"));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn buckets_of_local_times_are_in_order_and_lose_no_row() {
    let mut db = Db::create();
    let mut faults = Vec::new();
    for change in CHANGES {
        // The second has every local time once, even those that the clocks skipped.
        for zone_of_rows in [change.0, "UTC"] {
            load_minutes(&mut db, change, &format!("instant AT TIME ZONE '{zone_of_rows}'"));
            let rows = db.float("SELECT count(*) FROM t") as usize;
            for minutes in BUCKET_MINUTES {
                let fault = disorder(&buckets(&mut db, change, minutes, "5 days"), rows);
                faults.extend(
                    fault.map(|fault| format!("{change:?}, {minutes} minutes, rows of {zone_of_rows}: {fault}")),
                );
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
