# SPDX-License-Identifier: BSD-3-Clause
"""The CA, its leaves as strict clients see them, an operator's intermediate, and `ca`."""

import ssl
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import Authority, new_folder

ALLOW = 'allow = ({ hosts = ["ok.test"]; });'
CA = ("basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign")


def leaf_for(box, host):
    """Shakes hands as Python 3.13 does, and returns the certificate."""
    context = ssl.create_default_context(cafile=box.ca)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with context.wrap_socket(box.connect(host, 443), server_hostname=host) as connection:
        return ssl.DER_cert_to_PEM_cert(connection.getpeercert(True))


def make_ca(lab, name, *extensions, issuer=None, key="ed25519"):
    """Returns the paths of a certificate and its key, made by openssl."""
    folder = new_folder(name)
    made = (folder / "cert.pem", folder / "key.pem")
    lab.host.run("openssl", "req", "-x509", "-config", "/dev/null", "-newkey", key, "-nodes",
                 "-subj", f"/CN={name}", "-out", made[0], "-keyout", made[1],
                 "-addext", "subjectKeyIdentifier=hash",
                 *(("-CA", issuer[0], "-CAkey", issuer[1], "-addext",
                    "authorityKeyIdentifier=keyid") if issuer else ()),
                 *(word for extension in extensions for word in ("-addext", extension)))
    return made


def ca_config(certificate, key):
    return f'ca = {{ certificate = "{certificate}"; key = "{key}"; }};'


def test_leaves_verify_strictly_on_a_slow_clock_and_name_no_product(sandbox, lab, canaries):
    box = sandbox(ALLOW)
    for host in ("ok.test", "denied.test", canaries.corporate.ipv4, canaries.public.ipv6,
                 f"{'long' * 15}.{'name' * 15}.test"):
        leaf = leaf_for(box, host)
        lab.host.run("openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-auth_level", 3,
                     "-attime", int(time.time()) - 3600, "-CAfile", box.ca, input=leaf)
    for pem in (leaf, box.ca.read_text()):
        assert b"sallyport" not in ssl.PEM_cert_to_DER_cert(pem).lower()
    canaries.assert_silent()


def test_a_leaf_is_cached_for_its_own_sandbox_only(sandbox):
    one, other = sandbox(ALLOW), sandbox(ALLOW)
    assert leaf_for(one, "ok.test") == leaf_for(one, "ok.test") != leaf_for(other, "ok.test")


def test_concurrent_first_uses_make_one_ca(lab, folder):
    with ThreadPoolExecutor(6) as pool:
        printed = set(pool.map(lambda _: lab.sallyport("ca", "--state", folder / "a/b").stdout,
                               range(6)))
    assert printed == {(folder / "a/b/ca.pem").read_text()}
    assert stat.S_IMODE((folder / "a/b/ca.key").stat().st_mode) == 0o600
    assert (lab.host.run("openssl", "x509", "-noout", "-pubkey", input=printed.pop()).stdout ==
            lab.host.run("openssl", "pkey", "-pubout", "-in", folder / "a/b/ca.key").stdout)


def test_an_export_serves_curl_and_java_and_holds_no_key(gateway, sandbox, web, folder):
    public = Authority().certificate
    roots = folder / "roots.pem"
    roots.write_text(public.key_path.read_text() + public.path.read_text())
    target = folder / "a guest"
    gateway.cli("ca", "--export", target, "--guest-path", target, env={"SSL_CERT_FILE": roots})

    assert (target / "ca-certificates.crt").read_text() == (
        gateway.ca.read_text() + public.path.read_text())
    listed = gateway.host.run("keytool", "-list", "-rfc", "-keystore", target / "cacerts",
                              "-storepass", "changeit").stdout.replace("\r", "")
    assert gateway.ca.read_text() in listed and public.path.read_text() in listed
    box = sandbox(ALLOW)
    box.env = {}
    assert box.curl("https://ok.test/", check=False).returncode == 60
    assert box.run(f". '{target}/env.sh' && curl -sS https://ok.test/").stdout == web.PAGE
    assert gateway.cli("ca", "--json").json()["certificate"] == gateway.ca.read_text()


def test_an_operators_intermediate_signs_and_outlives_the_signer(lab, private_gateway, web, folder):
    root = make_ca(lab, "root", *CA)
    certificate, key = make_ca(lab, "intermediate", *CA, issuer=root, key="rsa:2048")
    combined = folder / "combined.pem"
    combined.write_text(key.read_text() + certificate.read_text() + root[0].read_text())
    gateway = private_gateway(ca_config(combined, combined))
    assert gateway.cli("ca").stdout == certificate.read_text() + root[0].read_text()
    assert "PRIVATE" not in gateway.ca.read_text()

    box = gateway.sandbox(ALLOW)
    box.ca = root[0]
    assert box.curl("--cacert", root[0], "https://ok.test/").stdout == web.PAGE
    gateway.kill_worker("signer", wait=False)
    assert leaf_for(box, "denied.test")


@pytest.mark.parametrize("extensions, own_key, complaint", [
    (CA, False, "does not belong"),
    (("basicConstraints=CA:FALSE",), True, "CA:TRUE"),
    (CA[:1], True, "keyCertSign"),
])
def test_an_unusable_intermediate_stops_the_start(lab, folder, extensions, own_key, complaint):
    certificate, key = make_ca(lab, "offered", *extensions)
    (folder / "conf").write_text(ca_config(certificate, key if own_key else make_ca(lab, "b")[1]))
    result = lab.sallyport("serve", "--state", folder / "state", "--config", folder / "conf",
                           check=False)
    assert result.returncode != 0 and "ready" not in result.stdout
    assert complaint in result.stderr and str(certificate) in result.stderr
