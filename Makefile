# Every target works on a throwaway server, except `install`.
# PG_CONFIG picks the PostgreSQL to build for; the default is Debian's.

export PG_CONFIG DESTDIR

CLIENT := cargo run --quiet --locked --package zscore-tests --bin

.PHONY: demo psql test install build bench reference detection lint

demo: build
	@scripts/with-server psql -X -q -v ON_ERROR_STOP=1 -f sql/demo/tables.sql -f sql/demo/tour.sql

psql: build
	@scripts/with-server psql -q -f sql/demo/tables.sql -c '\unset QUIET' -f -

# ONLY=name runs the tests, or the benchmarks, whose names contain it.
test: build
	@scripts/setup test
	@scripts/test $(ONLY)

bench: build
	@DUCKDB="$$(scripts/duckdb)" scripts/with-server $(CLIENT) bench -- '$(ONLY)'

reference: build
	$(if $(DATA),,$(error Name the folder of reference data: make reference DATA=path))
	@scripts/with-server $(CLIENT) reference -- '$(DATA)'

detection: build
	@scripts/with-server $(CLIENT) detection -- $(if $(DATA),'$(DATA)')

install: build
	@scripts/install

build:
	@scripts/setup
	@scripts/build

lint:
	@scripts/setup lint
	@scripts/lint
