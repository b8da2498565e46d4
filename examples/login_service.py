"""A log-in service that keeps sealed records in a table of its own. The people are synthetic."""

import io
import sqlite3

import nfr_jax


class Service:
    def __init__(self, model_file):
        self.verifier = nfr_jax.Verifier(nfr_jax.load(model_file))
        self.db = sqlite3.connect(":memory:")
        self.db.execute("CREATE TABLE users (name TEXT PRIMARY KEY, face BLOB NOT NULL)")

    def others(self):
        """Some users' records, by which the threshold rises for a face like many of theirs."""
        return dict(self.db.execute("SELECT name, face FROM users ORDER BY rowid DESC LIMIT 500"))

    def sign_up(self, name, embeddings):
        record = self.verifier.enroll(embeddings, name, others=self.others())
        with self.db:
            self.db.execute("INSERT INTO users VALUES (?, ?)", (name, record))

    def log_in(self, name, embedding):
        row = self.db.execute("SELECT face FROM users WHERE name = ?", (name,)).fetchone()
        return bool(row and self.verifier.verify(embedding, name, row[0], others=self.others()))

    def rotate(self, model_path):
        new = self.verifier.rotated()
        new.model.save(model_path)  # first, or a crash could leave records that no model opens
        with self.db:
            for name, record in self.db.execute("SELECT name, face FROM users").fetchall():
                record = new.reseal(name, record, self.verifier)
                self.db.execute("UPDATE users SET face = ? WHERE name = ?", (record, name))
        self.verifier = new


if __name__ == "__main__":
    import tempfile
    from pathlib import Path

    training, users = nfr_jax.split(nfr_jax.synthetic_people(400, noise=0.35), (9, 1))
    with tempfile.TemporaryDirectory() as folder:
        nfr_jax.fit_calibrated(training, "nfr_eq").save(path := Path(folder, "model.npz"))
        service = Service(io.BytesIO(path.read_bytes()))  # as from a store of secrets
        photos = {
            str(name): users.embeddings[users.subjects == name] for name in set(users.subjects)
        }
        for name, (_, *enrolled) in photos.items():
            service.sign_up(name, enrolled)
        service.rotate(Path(folder, "rotated.npz"))
    names = list(photos)
    owners = sum(service.log_in(name, photos[name][0]) for name in names)
    strangers = sum(service.log_in(name, photos[names[0]][0]) for name in names[1:])
    print(f"Of {len(names)} synthetic users, {owners} logged in. {strangers} let a stranger in.")
