//! Names and values that are not UTF-8, and may have no equivalent in it.

use zscore_tests::Db;

/// In SQL and in expected output, `§` and `¶` stand for two words in the database's encoding.
struct Encoded {
    /// Another database, which takes a client of any encoding. The driver speaks only UTF-8, which some lack.
    lobby: Db,
    name: String,
    encoding: &'static str,
    words: [&'static [u8]; 2],
}

/// Both groups have 50 rows a day up to 10 April, but `§` has none on that last day. It also has the one outlier.
const SETUP: &str = r#"
    CREATE EXTENSION zscore; CREATE SCHEMA "s§"; SELECT zscore_init();
    CREATE TABLE "s§"."t§" AS
    SELECT timestamptz '2025-01-01' + d * interval '1 day' AS "at§", city AS "g§",
           CASE WHEN (city, d, n) = ('§', 0, 1) THEN 9999 ELSE n END AS "x§", 1 AS "x¶"
    FROM generate_series(0, 99) d, generate_series(1, 50) n, unnest(ARRAY['§', '¶']) city WHERE (city, d) <> ('§', 99);
    CREATE VIEW plain AS SELECT "at§" AS at, "x§" AS x, "g§" FROM "s§"."t§";
"#;

const SOURCE: &str = r#"'"s§"."t§"'"#;

impl Encoded {
    fn create(encoding: &'static str, words: [&'static [u8]; 2]) -> Self {
        let mut lobby = Db::create_bare("ENCODING 'SQL_ASCII' LOCALE 'C'");
        let name = format!("{}_encoded", lobby.name);
        lobby.run(&format!("CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'"));
        let encoded = Self { lobby, name, encoding, words };
        encoded.output(SETUP);
        encoded
    }

    fn bytes(&self, text: &str) -> Vec<u8> {
        let encode = |character| match character {
            '§' => self.words[0].to_vec(),
            '¶' => self.words[1].to_vec(),
            ascii => vec![ascii as u8],
        };
        text.chars().flat_map(encode).collect()
    }

    /// What a client in the database's own encoding gets, with `§` and `¶` in place of the exact bytes of the words.
    #[track_caller]
    fn output(&self, sql: &str) -> String {
        let output = self.lobby.psql(self.encoding, &self.bytes(&format!("\\connect {}\n{sql}", self.name)));
        assert!(output.status.success(), "{}\nin: {sql}", String::from_utf8_lossy(&output.stderr));
        let mut text = String::new();
        let mut rest = output.stdout.trim_ascii();
        while let Some(&byte) = rest.first() {
            let word = ['§', '¶'].into_iter().zip(self.words).find(|(_, word)| rest.starts_with(word));
            let (character, length) = word.map_or((char::from(byte), 1), |(sign, word)| (sign, word.len()));
            text.push(character);
            rest = &rest[length..];
        }
        text
    }

    fn assert_reports_work(&self) {
        assert_eq!(self.output("SELECT n FROM zscore_profile('plain', '{x}')"), "9950");
        let options = "group_by => '{g§}', method => 'modified_zscore'";
        assert_eq!(
            self.output(&format!(
                "SELECT column_name, group_key, n FROM zscore_profile({SOURCE}, '{{x§,x¶}}', {options}) ORDER BY n, center"
            )),
            "x¶|{\"g§\": \"§\"}|4950\nx§|{\"g§\": \"§\"}|4950\nx¶|{\"g§\": \"¶\"}|5000\nx§|{\"g§\": \"¶\"}|5000"
        );
        assert_eq!(
            self.output(&format!(
                "SELECT worst_column, scores ? 'x§', row_data->>'g§', row_data->>'x§' FROM zscore_outliers({SOURCE}, {options});
                 SELECT * FROM zscore_sweep({SOURCE}, 'x§', '{{3}}');
                 SELECT zscore_assert({SOURCE}, max_outliers => 1, {options})"
            )),
            "x§|t|§|9999\n3|1|1|1\n1"
        );
        for call in [format!("histogram({SOURCE}, 'x§'"), format!("plot({SOURCE}, 'at§', 'x§'")] {
            let chart = self.output(&format!("SELECT zscore_{call})"));
            assert!(chart.contains("x§") && chart.contains("t§"), "{chart}");
            let picture = self.output(&format!("SELECT zscore_{call}, format => 'svg')"));
            assert!(picture.ends_with("</svg>"), "{picture}");
        }
    }

    fn assert_series_work(&self) {
        let sql = format!(
            "SELECT group_key, sum(n) FROM zscore_series({SOURCE}, 'at§', 'sum', 'x§', group_by => '{{g§}}', until => '2025-04-11')
             GROUP BY 1 ORDER BY 2"
        );
        assert_eq!(self.output(&sql), "{\"g§\": \"§\"}|4950\n{\"g§\": \"¶\"}|5000");
    }

    /// The check tables are in a schema with such a name too.
    fn assert_checks_work(&self) {
        let run = "SELECT check_name, status, new_incidents FROM zscore_run_checks";
        let script = format!(
            r#"SET search_path = "s§", public; SELECT FROM zscore_init('s§');
               SELECT FROM zscore_add_check('1 §', {SOURCE}, 'at§', group_by => '{{g§}}');
               SELECT FROM zscore_add_check('2 ¶', {SOURCE}, 'at§', 'min', 'x¶');
               SELECT name, source, time_column, value_column, group_by[1] FROM zscore_checks ORDER BY name;
               {run}(as_of => '2025-04-11'); {run}(ARRAY['1 §'], as_of => '2025-04-11');
               SELECT check_name, group_key FROM zscore_incidents;
               SELECT FROM zscore_dismiss(1); SELECT FROM zscore_assert_checks(); SELECT FROM zscore_drop_check('1 §');
               SELECT check_name FROM zscore_runs"#
        );
        let expected = [
            r#"1 §|"s§"."t§"|at§||g§"#,
            r#"2 ¶|"s§"."t§"|at§|x¶|"#,
            "1 §|alert|1",
            "2 ¶|ok|0",
            "1 §|alert|0",
            r#"1 §|{"g§": "§"}"#,
            "2 ¶",
        ];
        assert_eq!(self.output(&script).lines().filter(|line| !line.is_empty()).collect::<Vec<_>>(), expected);
    }
}

fn assert_everything_works(encoding: &'static str, words: [&'static [u8]; 2]) {
    let encoded = Encoded::create(encoding, words);
    encoded.assert_reports_work();
    encoded.assert_series_work();
    encoded.assert_checks_work();
}

#[test]
fn sql_ascii_with_bytes_that_are_not_utf8() {
    assert_everything_works("SQL_ASCII", [b"K\xF6ln", b"K\xE4ln"]);
}

#[test]
fn sql_ascii_with_utf8_and_a_cut_off_character() {
    assert_everything_works("SQL_ASCII", [b"K\xC3\xB6ln", b"K\xE2\x82"]);
}

#[test]
fn a_byte_and_its_spelling_are_different_names() {
    let encoded = Encoded::create("SQL_ASCII", [b"K\xF6ln", br"K\xF6ln"]);
    let sql = format!("SELECT column_name, worst_value FROM zscore_profile({SOURCE}, ARRAY['x§', 'x¶']) ORDER BY 2");
    assert_eq!(encoded.output(&sql), "x¶|1\nx§|9999");
}

#[test]
fn win1252_with_bytes_that_unicode_lacks() {
    assert_everything_works("WIN1252", [b"K\x81ln", b"K\x8Dln"]);
}

#[test]
fn latin1() {
    assert_everything_works("LATIN1", [b"K\xF6ln", b"K\xC3\xB6ln"]);
}

#[test]
fn euc_jp_with_a_user_defined_character() {
    assert_everything_works("EUC_JP", [b"K\xF5\xA1", b"K\xC5\xEC"]);
}

#[test]
fn mule_internal_which_has_no_conversion_to_utf8() {
    assert_everything_works("MULE_INTERNAL", [b"K\x81\xF6ln", b"K\x92\xC5\xEC"]);
}

#[test]
fn a_utf8_client_can_read_every_message() {
    for (encoding, word, spelt) in [("SQL_ASCII", b"K\xF6ln", r"K\xF6ln"), ("WIN1252", b"K\x81ln", r"K\x81ln")] {
        let encoded = Encoded::create(encoding, [word, b"Bonn"]);
        encoded.output(&format!(
            r#"SELECT zscore_add_check('1 §', {SOURCE}, 'at§', group_by => '{{g§}}');
               CREATE VIEW "lost §" AS TABLE plain; SELECT zscore_add_check('2 §', '"lost §"', 'at'); DROP VIEW "lost §""#
        ));
        let mut db = Db::connect(&encoded.lobby.host, &encoded.name, "postgres");
        let runs = db.rows("SELECT status, message FROM zscore_run_checks(as_of => '2025-04-11')");
        assert_eq!([&runs[0][0], &runs[1][0]], ["alert", "error"], "{runs:?}");
        assert!(runs.iter().all(|run| run[1].contains(spelt)), "{runs:?}");
        assert_eq!(db.rows("SELECT status, message FROM zscore_runs ORDER BY id"), runs);
        for (call, code) in [
            ("assert_checks()", "23514"),
            ("drop_check('nope')", "42704"),
            ("assert('plain', '{x}')", "23514"),
            ("profile('plain', group_by => '{nope}')", "42703"),
        ] {
            db.assert_error(&format!("SELECT zscore_{call}"), code, &[spelt]);
        }
    }
}
