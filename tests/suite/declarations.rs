//! The library's functions, declared in SQL otherwise than the library expects.

use zscore_tests::Db;

use crate::altered_tables::TWO_CHECKS;

const HINT: &str = "ALTER EXTENSION zscore UPDATE";

/// One that is passed by value and one that is passed by reference, each with a value. No function takes either.
const WRONG_TYPES: [(&str, &str); 2] = [("\"char\"", "'a'"), ("point", "'(1,2)'")];

#[derive(Clone)]
struct Argument {
    name: String,
    sql_type: String,
    value: String,
}

#[derive(Clone)]
struct Declaration {
    symbol: String,
    is_window: bool,
    arguments: Vec<Argument>,
    /// The name and type of each column, if the result has columns.
    columns: Vec<(String, String)>,
    /// What follows `RETURNS`.
    result: String,
}

impl Declaration {
    /// One declaration of each symbol that SQL can call, as the extension has it.
    fn all(db: &mut Db) -> Vec<Self> {
        let functions = db.rows(
            "SELECT DISTINCT ON (prosrc) oid, prosrc, prokind = 'w', CASE WHEN proretset THEN 'SETOF ' ELSE '' END || prorettype::regtype
             FROM pg_proc WHERE probin ~ 'zscore' AND prokind <> 'p' AND 'internal'::regtype <> ALL (proargtypes) ORDER BY prosrc, oid",
        );
        assert!(functions.len() > 20);
        functions.iter().map(|function| Self::read(db, function)).collect()
    }

    fn read(db: &mut Db, function: &[String]) -> Self {
        let parameters = db.rows(&format!(
            "SELECT coalesce(mode, 'i'), name, type::regtype, pg_get_function_arg_default(oid, place::int)
             FROM pg_proc, unnest(proargmodes, proargnames, coalesce(proallargtypes, proargtypes::oid[]))
                           WITH ORDINALITY AS p(mode, name, type, place)
             WHERE oid = {} ORDER BY place",
            function[0]
        ));
        let (inputs, outputs): (Vec<_>, Vec<_>) = parameters.iter().partition(|parameter| parameter[0] == "i");
        let argument = |input: &Vec<String>| Argument {
            name: input[1].clone(),
            sql_type: input[2].clone(),
            value: if input[3] == "NULL" { example(&input[1], &input[2]).into() } else { input[3].clone() },
        };
        Self {
            symbol: function[1].clone(),
            is_window: function[2] == "t",
            arguments: inputs.into_iter().map(argument).collect(),
            columns: outputs.iter().map(|output| (output[1].clone(), output[2].clone())).collect(),
            result: function[3].clone(),
        }
    }

    /// Declares the function under another name, and calls it.
    fn sql(&self) -> String {
        let inputs = self.arguments.iter().map(|argument| format!("\"{}\" {}", argument.name, argument.sql_type));
        let outputs = self.columns.iter().map(|(name, sql_type)| format!("OUT \"{name}\" {sql_type}"));
        let parameters = inputs.chain(outputs).collect::<Vec<_>>().join(", ");
        let values = self.arguments.iter().map(|argument| argument.value.as_str()).collect::<Vec<_>>().join(", ");
        let (kind, over) = if self.is_window { ("WINDOW", "OVER ()") } else { ("", "") };
        format!(
            "CREATE FUNCTION redeclared({parameters}) RETURNS {} {kind} LANGUAGE c AS '$libdir/zscore', '{}';
             SELECT redeclared({values}) {over} FROM generate_series(1, 1)",
            self.result, self.symbol
        )
    }
}

/// A valid value for an argument that has no default.
fn example(name: &str, sql_type: &str) -> &'static str {
    match (name, sql_type) {
        (_, "anycompatiblearray") => "ARRAY[1, 2, 4]",
        ("x", "double precision[]") => "'{1,2}'",
        ("min_rows" | "threshold", _) => "'3'",
        ("schema", _) => "'public'",
        ("fit", _) => "(SELECT zscore_joint_agg(ARRAY[n, n % 7]::float8[]) FROM generate_series(1, 50) n)",
        (_, "bytea") => "zscore_agg_step(NULL, 1)",
        (_, "zscore_baseline") => "'(zscore,5,1,1)'",
        ("x" | "mean" | "stddev" | "score" | "incident_id", _) => "'1'",
        ("source", _) => "'t'",
        ("column_name" | "x_column" | "y_column", _) => "'x'",
        ("time_column", _) => "'at'",
        ("name", _) => "'edited'",
        ("t" | "until", _) => "'2025-01-01'",
        ("bucket", _) => "'1 day'",
        ("time_zone", _) => "'UTC'",
        _ => panic!("no example for the argument {name} {sql_type}"),
    }
}

fn with_something_to_call_on() -> Db {
    let mut db = Db::create();
    db.run(&format!("{TWO_CHECKS}; SELECT zscore_dismiss(1)"));
    db
}

fn assert_all_refused(db: &mut Db, statements: impl IntoIterator<Item = String>, codes: &[&str]) {
    let mut missed = Vec::new();
    for sql in statements {
        match db.try_and_undo(&sql) {
            Err(error)
                if codes.contains(&error.code().code()) && error.hint().is_some_and(|hint| hint.contains(HINT)) => {}
            Err(error) => missed.push(format!("{sql}\ngave {} {error}", error.code().code())),
            Ok(_) => missed.push(format!("{sql}\ngave no error")),
        }
    }
    assert!(missed.is_empty(), "{}", missed.join("\n\n"));
}

#[test]
fn a_faithful_copy_of_each_declaration_works() {
    let mut db = with_something_to_call_on();
    for declaration in Declaration::all(&mut db) {
        let outcome = db.try_and_undo(&declaration.sql());
        assert!(outcome.is_ok(), "{outcome:?}\nin: {}", declaration.sql());
    }
}

#[test]
fn any_argument_of_the_wrong_type_is_refused() {
    let mut db = with_something_to_call_on();
    let mut statements = Vec::new();
    for declaration in Declaration::all(&mut db) {
        // `unused` is there only to steer the choice between overloads.
        for (index, argument) in
            declaration.arguments.iter().enumerate().filter(|(_, argument)| argument.name != "unused")
        {
            for (sql_type, value) in WRONG_TYPES {
                let mut wrong = declaration.clone();
                wrong.arguments[index] =
                    Argument { sql_type: sql_type.into(), value: value.into(), ..argument.clone() };
                statements.push(wrong.sql());
            }
        }
    }
    assert_all_refused(&mut db, statements, &["42804"]);
}

#[test]
fn a_declaration_without_its_arguments_is_refused() {
    let mut db = with_something_to_call_on();
    // A function whose arguments all have defaults can do without them.
    let needs_one = |declaration: &Declaration| {
        !["zscore_init", "zscore_run_checks", "zscore_assert_checks", "zscore_status"]
            .contains(&declaration.symbol.as_str())
    };
    let declarations = Declaration::all(&mut db).into_iter().filter(needs_one);
    let statements = declarations.map(|declaration| Declaration { arguments: Vec::new(), ..declaration }.sql());
    assert_all_refused(&mut db, statements, &["42804", "55000"]);
}

#[test]
fn a_result_of_the_wrong_type_is_refused() {
    let mut db = with_something_to_call_on();
    let mut statements = Vec::new();
    for declaration in Declaration::all(&mut db) {
        for (sql_type, _) in WRONG_TYPES {
            statements.push(Declaration { columns: Vec::new(), result: sql_type.into(), ..declaration.clone() }.sql());
            for index in 0..declaration.columns.len() {
                let mut wrong = declaration.clone();
                wrong.columns[index].1 = sql_type.into();
                statements.push(wrong.sql());
            }
        }
    }
    assert_all_refused(&mut db, statements, &["42804"]);
}

#[test]
fn a_result_with_too_few_or_too_many_columns_is_refused() {
    let mut db = with_something_to_call_on();
    let mut statements = Vec::new();
    for declaration in Declaration::all(&mut db).into_iter().filter(|declaration| declaration.columns.len() > 2) {
        let mut narrow = declaration.clone();
        narrow.columns.pop();
        let mut wide = declaration;
        wide.columns.push(("surplus".into(), "text".into()));
        statements.extend([narrow.sql(), wide.sql()]);
    }
    assert_all_refused(&mut db, statements, &["42804", "55000"]);
}

#[test]
fn a_number_is_never_taken_for_an_internal_pointer() {
    let mut db = Db::create();
    let statements = db.rows(
        "SELECT format('CREATE FUNCTION redeclared(%s) RETURNS %s LANGUAGE c AS %L, %L; SELECT redeclared(%s)',
                       regexp_replace(oidvectortypes(proargtypes), 'internal|anyelement', 'bigint', 'g'),
                       replace(prorettype::regtype::text, 'internal', 'bigint'), probin, prosrc,
                       (SELECT string_agg(CASE WHEN type IN ('zscore_baseline'::regtype, 'float8[]'::regtype) THEN 'NULL' ELSE '''8''' END, ', ')
                        FROM unnest(proargtypes) type))
         FROM pg_proc WHERE probin ~ 'zscore' AND 'internal'::regtype = ANY (proargtypes)",
    );
    assert!(statements.len() > 10);
    assert_all_refused(&mut db, statements.concat(), &["42804"]);
}

#[test]
fn an_aggregate_put_together_from_the_wrong_parts_is_refused() {
    let mut db = Db::create();
    let aggregate = |x_type: &str, final_function: &str| {
        format!(
            "CREATE AGGREGATE assembled({x_type}) (STYPE = internal, SFUNC = zscore_median_step, FINALFUNC = {final_function});
             SELECT assembled(n::{x_type}) FROM generate_series(1, 3) n"
        )
    };
    assert_eq!(db.try_and_undo(&aggregate("integer", "zscore_median_final")).unwrap(), "2");
    let wrong_result = format!(
        "CREATE FUNCTION finish(internal) RETURNS text LANGUAGE c AS '$libdir/zscore', 'zscore_median_final'; {}",
        aggregate("integer", "finish")
    );
    assert_all_refused(&mut db, [wrong_result], &["42804"]);
    db.assert_error(&aggregate("text", "zscore_median_final"), "42804", &[]);
}

#[test]
fn a_window_function_declared_as_a_plain_one_is_an_error() {
    let mut db = Db::create();
    let windows: Vec<_> = Declaration::all(&mut db).into_iter().filter(|declaration| declaration.is_window).collect();
    assert_eq!(windows.len(), 3);
    for declaration in windows {
        let sql = Declaration { is_window: false, ..declaration }.sql();
        assert!(db.try_and_undo(&sql).is_err(), "{sql}");
    }
}
