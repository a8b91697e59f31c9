"""A word index on Flask."""

from flask import Flask, redirect, render_template, request
from flask.typing import ResponseReturnValue
from messages import LONGEST_LINE, IndexText, bus, collector, library

from buslens.dashboard import WSGIToolbar

app = Flask(__name__)
app.wsgi_app = WSGIToolbar(app.wsgi_app, collector, enabled=app.debug)


@app.get("/")
def list_words() -> ResponseReturnValue:
    with library() as database:
        words = database.execute("SELECT word, count(*) FROM words GROUP BY 1 ORDER BY 2 DESC LIMIT 20")
        return render_template("words.html", words=words, longest=LONGEST_LINE)


@app.post("/texts")
def add_text() -> ResponseReturnValue:
    bus.dispatch(IndexText(request.form["text"]))
    return redirect("/", 303)
