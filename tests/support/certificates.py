import subprocess


def make_certificate(folder):
    """The paths of a self-signed certificate for 127.0.0.1, and of its key."""
    certificate, key = str(folder / "certificate.pem"), str(folder / "key.pem")
    naming = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    making = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-out", certificate, "-keyout", key]
    subprocess.run([*making, *naming], check=True, capture_output=True)
    return certificate, key
