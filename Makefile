# No target but `install` touches a server of yours. docs/development.md describes them all.
# PG_CONFIG picks the PostgreSQL to build for; the default is Debian's.

export PG_CONFIG DESTDIR

VERSIONS := 14 15 16 17 18
CLIENT := cargo run --quiet --locked --package zscore-tests --bin

.PHONY: build setup-and-build demo psql test test-pure test-all test-upgrade test-pgrx install package lint bench \
    test-integrations reference detection tails stress valgrind

# The default. It names what is missing, where the other targets would install it.
build:
	@scripts/setup check
	@scripts/build

setup-and-build:
	@scripts/setup
	@scripts/build

demo: setup-and-build
	@scripts/with-server psql -X -q -v ON_ERROR_STOP=1 -f sql/demo/tables.sql -f sql/demo/tour.sql

psql: setup-and-build
	@scripts/with-server sh -c 'psql -X -q -f sql/demo/tables.sql && exec psql'

test: test-pure setup-and-build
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

test-integrations: setup-and-build
	@set -e; for tool in python dbt prometheus; do scripts/fetch-tool $$tool; done
	@scripts/test integrations::

# Both servers come from one source, because pg_upgrade cannot read a minor release that is newer than itself.
test-upgrade:
	@set -e; scripts/setup; old="$$(scripts/pg-config 15 conda)"; new="$$(scripts/pg-config 18 conda)"; \
	$(MAKE) -s build PG_CONFIG="$$old"; $(MAKE) -s build PG_CONFIG="$$new"; $(CLIENT) upgrade -- "$$old" "$$new"

test-pgrx: setup-and-build
	@scripts/test-pgrx

# With DESTDIR, nothing outside that folder and target/ is installed.
install: $(if $(DESTDIR),build,setup-and-build)
	@scripts/install

package: setup-and-build
	@scripts/package

lint:
	@scripts/setup lint
	@scripts/lint

bench: setup-and-build
	@DUCKDB="$$(scripts/duckdb)" scripts/with-server $(CLIENT) bench -- '$(ONLY)'

reference: setup-and-build
	$(if $(DATA),,$(error Name the folder of reference data: make reference DATA=path))
	@scripts/with-server $(CLIENT) reference -- '$(DATA)'

detection: setup-and-build
	@scripts/with-server $(CLIENT) detection -- '$(ONLY)' $(if $(DATA),'$(DATA)')

tails:
	@scripts/setup
	@cargo run --quiet --locked --release --package zscore-tests --example tails

stress: setup-and-build
	@scripts/with-server $(CLIENT) stress
	@set -e; for seed in $$(seq 20); do ZSCORE_SEED=$$seed scripts/test fuzzed_; done

valgrind: setup-and-build
	@scripts/setup valgrind
	@scripts/valgrind $(ONLY)
