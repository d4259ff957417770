//! The install script, for cargo-pgrx, which reads it out of the library.
//!
//! `scripts/lint` checks that this names every file of `sql/extension`. Each requires the one before it.

use pgrx::extension_sql_file;

extension_sql_file!("../sql/extension/00_install_only.sql");
extension_sql_file!("../sql/extension/10_scores.sql", requires = ["00_install_only"]);
extension_sql_file!("../sql/extension/20_baselines.sql", requires = ["10_scores"]);
extension_sql_file!("../sql/extension/30_explore.sql", requires = ["20_baselines"]);
extension_sql_file!("../sql/extension/40_series.sql", requires = ["30_explore"]);
extension_sql_file!("../sql/extension/50_checks.sql", requires = ["40_series"]);
extension_sql_file!("../sql/extension/60_watch.sql", requires = ["50_checks"]);
extension_sql_file!("../sql/extension/70_incidents.sql", requires = ["60_watch"]);
extension_sql_file!("../sql/extension/90_comments.sql", requires = ["70_incidents"]);
