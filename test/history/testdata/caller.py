"""Sends each line of its input to a URL, as a request's body, and prints a line when the reply has ended.

The demo runs it under several names. Like most clients, it keeps its connection open.
"""
import http.client
import sys
import urllib.parse

url = urllib.parse.urlparse(sys.argv[1])
connection = http.client.HTTPConnection(url.netloc)
for body in sys.stdin:
    for attempt in range(2):
        try:
            connection.request("POST", url.path, body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            break
        except ConnectionError:  # the server closed a connection that was idle
            connection.close()
    reply.read()
    print(reply.status, flush=True)
