"""Stands in for the user's browser: follows a sign-in, and prints the URL that has the code."""

import sys
import urllib.error
import urllib.parse
import urllib.request


class StopAtCallback(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, request, file, code, message, headers, url):
        if urllib.parse.urlsplit(url).path.endswith("/callback"):
            print(url)
            sys.exit()
        return super().redirect_request(request, file, code, message, headers, url)


browser = urllib.request.build_opener(StopAtCallback, urllib.request.HTTPCookieProcessor)
try:
    page = browser.open(sys.argv[1], timeout=30)
except urllib.error.HTTPError as refusal:
    page = refusal
sys.exit(f"the sign-in stopped at {page.url}:\n{page.read().decode()}")
