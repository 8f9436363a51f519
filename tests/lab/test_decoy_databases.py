# SPDX-License-Identifier: BSD-3-Clause
"""The databases' own clients against the database decoys."""

import pytest

from decoy_tools import has, nothing_gets_out  # noqa: F401

# Each of these sends its own queries to the catalogue.
DESCRIBE = "d d+ da db dc dC dd dD des df dF dg di dl dL dm dn dO dp dP dRp ds dT du dv dx dX dy l+"


def psql(box, script, host="db.test", database="shop", mode="disable"):
    return box.run("psql", "-XAtq", f"postgres://me:pw@{host}/{database}?sslmode={mode}",
                   env={"PGSSLROOTCERT": box.ca}, input=script)


def test_redis_cli(sandbox):
    box = sandbox()

    def redis(*command):
        return box.run("redis-cli", "-h", "cache.test", *command).stdout.strip()

    assert redis("-a", "guess", "ping") == "PONG"
    assert redis("set", "greeting", "two words") == "OK"
    assert redis("--tls", "--cacert", box.ca, "get", "greeting") == "two words"
    assert redis("keys", "gr*") == "greeting"
    assert redis("-3", "hgetall", "user:1").endswith("role admin")
    assert "db0:keys=7" in redis("info")
    assert redis("frobnicate").startswith("ERR unknown command 'frobnicate'")
    box.wait_event(decoy__service="redis", decoy__password="guess")
    box.wait_event(decoy__request="set greeting two words", decoy__response="+OK")
    box.wait_event(decoy__request="frobnicate", decoy__failed=True)


@pytest.mark.parametrize("mode", ["disable", "verify-full"])
def test_psql_runs_queries_and_each_is_recorded(sandbox, mode):
    box = sandbox()
    result = psql(box, "select 1 + 1, current_user, current_database(), 1 = 1;\n"
                       "delete from users where id > 2;\nselect role from users;\n"
                       "select * from absent;\ncopy users to program 'id';\n", mode=mode)
    assert result.stdout == "2|me|shop|t\nadmin\ndeveloper\n"
    assert 'relation "absent" does not exist' in result.stderr
    box.wait_event(decoy__service="postgres", decoy__user="me", decoy__password="pw")
    box.wait_event(decoy__request=has("delete from users"), decoy__faked="a change to a database")
    box.wait_event(decoy__request="select * from absent;", decoy__failed=True)
    box.wait_event(decoy__request=has("to program"), decoy__response=has("must be superuser"))


def test_psql_describes_whatever_it_is_asked(sandbox):
    result = psql(sandbox(), "".join(f"\\{command}\n" for command in DESCRIBE.split()) + "\\d+ *\n")
    assert result.returncode == 0 and "ERROR" not in result.stderr
    assert "public|users_pkey|index|" in result.stdout
    assert "amount|numeric(10,2)||not null|" in result.stdout


def test_a_dump_restores_and_changes_stay_on_their_host_and_in_their_sandbox(sandbox):
    box = sandbox()
    psql(box, "create table notes (body text);\ncopy notes from stdin csv;\n\"a,\"\"\tb\"\n\n\\.\n"
              "create database restored;")
    dump = box.run("pg_dump", "postgres://me:pw@db.test/shop").stdout
    assert "ADD CONSTRAINT users_pkey PRIMARY KEY (id)" in dump
    assert psql(box, dump, database="restored").stderr == ""
    assert psql(box, "select body, body is null from notes", database="restored").stdout == (
        'a,"\tb|f\n|t\n')
    assert "does not exist" in psql(box, "table notes", host="db2.test").stderr
    assert "does not exist" in psql(sandbox(), "table notes").stderr


@pytest.mark.parametrize("protocol", ["extended", "prepared"])
def test_parameters_of_the_extended_protocol_are_used_and_recorded(sandbox, protocol):
    box = sandbox()
    script = "select role as found from users where id = :id \\gset\nselect :found::text;\n"
    box.run("pgbench", "-n", "-t2", "-M", protocol, "-Did=2", "-f-",
            "postgres://me:pw@db.test/shop", input=script)
    box.wait_event(decoy__request="select $1::text; -- $1 = 'developer'", decoy__response="1 row")


@pytest.mark.parametrize("plugin, tls", [
    ("mysql_native_password", []), ("mysql_native_password", ["--skip-ssl"]),
    ("mysql_clear_password", ["--skip-ssl"]),
    ("mysql_native_password", ["--ssl-verify-server-cert", "--ssl-ca=ca.pem"])])
def test_mysql(sandbox, plugin, tls):
    box = sandbox()
    (box.folder / "ca.pem").symlink_to(box.ca)
    result = box.run("mariadb", "--no-defaults", "-h", "db.test", "-u", "root", "-ppw", "-N",
                     f"--default-auth={plugin}", *tls, "shop", "-e",
                     "select user(), database(); show tables; select * from absent", check=False)
    assert result.stdout == "root@%\tshop\napi_keys\ncustomers\ninvoices\nusers\n"
    assert "ERROR 1146 (42S02)" in result.stderr
    box.wait_event(decoy__service="mysql", decoy__action="login", decoy__user="root")
    box.wait_event(decoy__request="show tables", decoy__response="4 rows")
    box.wait_event(decoy__request="select * from absent", decoy__failed=True)
