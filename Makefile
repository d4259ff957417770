# No target but `install` touches a server of yours. docs/development.md describes them all.
# PG_CONFIG picks the PostgreSQL to build for; the default is Debian's.

export PG_CONFIG DESTDIR

VERSIONS := 14 15 16 17 18
CLIENT := cargo run --quiet --locked --package zscore-tests --bin

.PHONY: demo psql test test-pure test-all test-upgrade install package build lint bench reference detection tails stress valgrind

demo: build
	@scripts/with-server psql -X -q -v ON_ERROR_STOP=1 -f sql/demo/tables.sql -f sql/demo/tour.sql

psql: build
	@scripts/with-server sh -c 'psql -X -q -f sql/demo/tables.sql && exec psql'

test: test-pure build
	@scripts/setup test
	@scripts/test $(ONLY)

test-pure:
	@scripts/setup
	@cargo test --quiet --locked --package zscore-tests --test pure -- $(ONLY)

test-all:
	@scripts/setup test
	@set -e; for major in $(VERSIONS); do \
	    echo "PostgreSQL $$major"; config="$$(scripts/pg-config $$major)"; $(MAKE) -s test PG_CONFIG="$$config"; \
	done

# Both servers come from one source, because pg_upgrade cannot read a minor release that is newer than itself.
test-upgrade:
	@set -e; scripts/setup; old="$$(scripts/pg-config 15 conda)"; new="$$(scripts/pg-config 18 conda)"; \
	$(MAKE) -s build PG_CONFIG="$$old"; $(MAKE) -s build PG_CONFIG="$$new"; $(CLIENT) upgrade -- "$$old" "$$new"

install: build
	@scripts/install

package: build
	@scripts/package

build:
	@scripts/setup
	@scripts/build

lint:
	@scripts/setup lint
	@scripts/lint

bench: build
	@DUCKDB="$$(scripts/duckdb)" scripts/with-server $(CLIENT) bench -- '$(ONLY)'

reference: build
	$(if $(DATA),,$(error Name the folder of reference data: make reference DATA=path))
	@scripts/with-server $(CLIENT) reference -- '$(DATA)'

detection: build
	@scripts/with-server $(CLIENT) detection -- '$(ONLY)' $(if $(DATA),'$(DATA)')

tails:
	@scripts/setup
	@cargo run --quiet --locked --release --package zscore-tests --example tails

stress: build
	@scripts/with-server $(CLIENT) stress
	@set -e; for seed in $$(seq 20); do ZSCORE_SEED=$$seed scripts/test fuzzed_; done

valgrind: build
	@scripts/setup valgrind
	@scripts/valgrind $(ONLY)
