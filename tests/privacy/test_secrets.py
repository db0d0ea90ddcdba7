"""Credentials as people write them. All are made up."""

import base64

import pytest

from repro.privacy.scrub import Scrubber
from repro.privacy.secrets import secrets_of_file

WRITTEN = [
    (".env", "DB_PASSWORD=MADEUPc0rrect7Horse"),
    (".env.local", 'export SMTP_PASS="MADEUP two words"'),
    ("prod.env", "AWS_SECRET_ACCESS_KEY=MADEUPwJalrXUtnFEMI/K7MDENG/bPxRfiCY1234"),
    (".netrc", "machine api.example.com\n login user\n password MADEUPwords"),
    ("_netrc", "machine api.example.com login user password MADEUP9netrc8pass"),
    (".pgpass", "db.example.com:5432:*:ada:MADEUPwords"),
    (".npmrc", "//registry.example.com/:_authToken=MADEUP3np2mk1ey"),
    ("secrets.yaml", "api_key: MADEUP5yaml4key3abc"),
    ("config.yml", "db:\n  password: MADEUPwords  # the lab's"),
    ("config.yml", "client-secret: >-\n  MADEUP5yaml4key3abc"),
    ("pod.yaml", "- name: DB_PASSWORD\n  value: MADEUPwords"),
    ("credentials", "[default]\naws_secret_access_key = MADEUPwJalrXUtnFEMI/K7MDENG"),
    ("setup.ini", "[db]\npasswd = MADEUPwords!"),
    ("tool.toml", "github_token = 'MADEUP1to2ken3'"),
    ("kaggle.json", '{"username":"ada","key":"MADEUP0a1b2c3d4e5f"}'),
    ("app.json", '{"apiKey": "MADEUPwords"}'),
    ("scratch.ipynb", '{"cells":[{"source":["api_key = \\"MADEUP3nb2key1abcdef\\"\\n"]}]}'),
    ("scratch.ipynb", '{"cells":[{"source":["%env HUB_TOKEN=MADEUPwords\\n"]}]}'),
    ("train.py", 'os.environ["WANDB_API_KEY"] = "MADEUPwords"'),
    ("train.py", 'wandb.login(key="MADEUP0a1b2c3d4e5f")'),
    ("train.py", 'password: str = "MADEUPwords"'),
    ("train.py", 'os.getenv("API_KEY", "MADEUP0a1b2c3d4e5f")'),
    ("run.sh", "PGPASSWORD=MADEUPwords psql"),
    ("settings.xml", "<password>MADEUPwords</password>"),
]
HARMLESS = [
    ("train.py", "client = Client(api_key=args.api_key, password=password, token=read_token())"),
    ("train.py", 'pad_token = "<pad>"; eos_token = "endoftext"; key = "model.layers.0.weight"'),
    ("train.py", 'password = getpass("Password: "); API_KEY = os.environ["API_KEY"]'),
    ("train.py", 'SECRET_NAME = "prod-db"; API_KEY = "OPENAI_API_KEY"; names = ["password", "username"]'),
    ("train.py", "def login(password: str, secret: bytes | None = None): ..."),
    ("train.py", "if password == expected_value: pass"),
    ("ci.yml", "token: ${{ secrets.TOKEN }}\npassword: $PASSWORD\nkey: pip-cache-py311\nid-token: write"),
    (".env.example", "API_KEY=\nDB_PASSWORD=changeme\nHF_TOKEN=<your token>\nSECRET=your-secret-here"),
    ("model.yaml", "max_tokens: 4096\nsort_key: length\nfusion_pass: conv_bn\nuse_auth_token: true"),
    ("README.md", "Set the password: choose a long one."),
]


@pytest.mark.parametrize(("name", "text"), WRITTEN)
def test_a_credential_is_found_however_the_file_was_saved(name, text):
    for content in (text.encode(), f"\ufeff{text}\n".replace("\n", "\r\n").encode(), text.encode("utf-16")):
        assert any(secret.startswith("MADEUP") for _, secret in secrets_of_file(name, content)), content


@pytest.mark.parametrize(("name", "text"), HARMLESS)
def test_code_settings_and_placeholders_are_no_credentials(name, text):
    assert secrets_of_file(name, text.encode()) == []


def test_a_trial_that_prints_a_configuration_or_encodes_a_secret_does_not_show_it():
    scrubber = Scrubber(variables={"LAB_TOKEN": "MADEUP-of-the-lab"})
    assert (
        scrubber.printed("{'db': {'private-key': 'MADEUPwords'}}") == "{'db': {'private-key': '(hidden:credential)'}}"
    )
    for before in (b"", b"a", b"ada:x"):
        assert "(hidden:LAB_TOKEN)" in scrubber.printed(base64.b64encode(before + b"MADEUP-of-the-lab").decode())
