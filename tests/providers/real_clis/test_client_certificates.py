"""Claude Code presents the user's client certificate to a server that demands one."""

import datetime
import ipaddress
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.providers.real_clis.programs import install
from tests.providers.real_clis.seat import Seat

pytestmark = pytest.mark.slow


def self_signed(folder, name):
    """Write a certificate for loopback and its key, and return their paths."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject, day = x509.Name.from_rfc4514_string(f"CN={name}"), datetime.timedelta(days=1)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    paths, pem = (folder / f"{name}.crt", folder / f"{name}.key"), serialization.Encoding.PEM
    paths[0].write_bytes(certificate.public_bytes(pem))
    paths[1].write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return tuple(map(str, paths))


def test_the_handshake_succeeds_only_with_the_certificate(project, model):
    server, client = self_signed(project.home, "server"), self_signed(project.home, "client")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client[0])
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(*server)
    model.socket = tls.wrap_socket(model.socket, server_side=True)
    model.address = model.address.replace("http:", "https:")

    seat = Seat(install("claude", project), project)
    seat.script("Hello.")
    project.env["NODE_EXTRA_CA_CERTS"] = server[0]
    assert seat.ask().failure
    assert not model.requests

    project.env |= {"CLAUDE_CODE_CLIENT_CERT": client[0], "CLAUDE_CODE_CLIENT_KEY": client[1]}
    assert seat.ask().text == "Hello."
