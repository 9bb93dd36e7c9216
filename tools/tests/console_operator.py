"""An operator at the console's pages, who finds things by their labels as a person would."""

from playwright.sync_api import expect

from flycube_ground.client import Client

MAX_TAB_STOPS = 40


class Operator:
    def __init__(self, page, url, token):
        self.page, self.url, self.token = page, url, token
        self.errors, self.requests = [], []
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", self._note_error)
        page.on("request", lambda request: self.requests.append(request.url))

    def _note_error(self, message):
        if message.type == "error":
            self.errors.append(message.text)

    def open_console(self):
        self.page.goto(f"{self.url}#token={self.token}")
        expect(self.page.get_by_text("Modem connected")).to_be_visible()

    def go_to(self, view):
        self.page.get_by_role("link", name=view).click()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def menu(self, name):
        return self.page.get_by_role("combobox", name=name, exact=True)

    def region(self, name):
        return self.page.get_by_role("region", name=name)

    def queue(self):
        return self.page.get_by_role("list", name="Queue").get_by_role("listitem")

    def set_speed(self, speed):
        self.page.get_by_label("Speed").fill(str(speed))
        with self.page.expect_response(lambda response: response.request.method == "PUT"):
            self.button("Set speed").click()

    def run_for(self, virtual_s):
        station = Client(self.url, self.token)
        end_utc_s = station.status()["utc_s"] + virtual_s
        station.speed(300)
        while station.status()["utc_s"] < end_utc_s:
            self.page.wait_for_timeout(50)
        station.speed(0)

    def download(self, name):
        with self.page.expect_download() as started:
            self.button(name).click()
        return started.value.path()

    def tab_to(self, target, key="Tab"):
        expect(target).to_be_visible()
        for _ in range(MAX_TAB_STOPS):
            if target.evaluate("element => element === document.activeElement"):
                return
            self.page.keyboard.press(key)
        raise AssertionError(f"the Tab key never reaches {target}")

    def overflow_px(self):
        return self.page.locator("html").evaluate("root => root.scrollWidth - root.clientWidth")

    def requests_elsewhere(self):
        return [url for url in self.requests if not url.removeprefix("blob:").startswith(self.url)]
