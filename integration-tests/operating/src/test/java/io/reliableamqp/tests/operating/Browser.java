package io.reliableamqp.tests.operating;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.tests.support.Conditions;
import java.io.File;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.WebSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;

/** One tab of a headless Chromium, driven through its DevTools protocol. */
final class Browser implements WebSocket.Listener, AutoCloseable {

    /** Every address that the page has asked for. */
    final List<String> requests = new CopyOnWriteArrayList<>();

    /** Every exception that its script has not caught. */
    final List<String> errors = new CopyOnWriteArrayList<>();

    private final Map<Integer, CompletableFuture<JsonNode>> calls = new ConcurrentHashMap<>();
    private final AtomicInteger ids = new AtomicInteger();
    private final StringBuilder incoming = new StringBuilder();
    private final Process process;
    private WebSocket socket;

    Browser(Path profile) throws IOException {
        List<String> command = new ArrayList<>(List.of(
                program(),
                "--headless",
                "--disable-gpu",
                "--disable-quic",
                "--no-first-run",
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
                "--hide-scrollbars",
                "--disable-dev-shm-usage",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                "--remote-debugging-port=0",
                "--user-data-dir=" + profile,
                "about:blank"));
        if (System.getProperty("user.name").equals("root")) {
            command.add("--no-sandbox");
        }
        process = new ProcessBuilder(command)
                .redirectErrorStream(true)
                .redirectOutput(profile.resolve("output").toFile())
                .start();
        try {
            attach(profile.resolve("DevToolsActivePort"));
        } catch (RuntimeException e) {
            close();
            throw new IllegalStateException(
                    "Chromium did not start: " + Files.readString(profile.resolve("output")), e);
        }
    }

    private static String program() {
        return Stream.of("chromium", "chromium-browser", "google-chrome")
                .flatMap(name -> Stream.of(System.getenv("PATH").split(File.pathSeparator))
                        .map(folder -> Path.of(folder, name)))
                .filter(Files::isExecutable)
                .findFirst()
                .orElseThrow(() -> new IllegalStateException("Chromium is not on the PATH. ./dev test installs it."))
                .toString();
    }

    private void attach(Path portFile) throws IOException {
        eventually(() -> assertThat(portFile).isNotEmptyFile());
        Http devTools =
                new Http("http://127.0.0.1:" + Files.readAllLines(portFile).get(0));
        JsonNode tab = devTools.send(
                        devTools.request("/json/new").PUT(java.net.http.HttpRequest.BodyPublishers.noBody()))
                .json();
        socket = HttpClient.newHttpClient()
                .newWebSocketBuilder()
                .buildAsync(URI.create(tab.path("webSocketDebuggerUrl").asString()), this)
                .join();
        call("Runtime.enable", Map.of());
        call("Network.enable", Map.of());
        call("Emulation.setFocusEmulationEnabled", Map.of("enabled", true));
        resize(1180, 800);
    }

    void resize(int width, int height) {
        call(
                "Emulation.setDeviceMetricsOverride",
                Map.of("width", width, "height", height, "deviceScaleFactor", 1, "mobile", width < 500));
    }

    void downloadInto(Path folder) {
        call("Browser.setDownloadBehavior", Map.of("behavior", "allow", "downloadPath", folder.toString()));
    }

    void forgetCookies() {
        call("Network.clearBrowserCookies", Map.of());
    }

    @Override
    public CompletionStage<?> onText(WebSocket from, CharSequence part, boolean last) {
        incoming.append(part);
        if (last) {
            JsonNode message = JsonMapper.shared().readTree(incoming.toString());
            incoming.setLength(0);
            switch (message.path("method").asString("")) {
                case "" -> calls.remove(message.path("id").asInt()).complete(message.path("result"));
                case "Network.requestWillBeSent" ->
                    requests.add(message.at("/params/request/url").asString());
                case "Runtime.exceptionThrown" -> errors.add(message.toString());
                default -> {}
            }
        }
        from.request(1);
        return null;
    }

    private JsonNode call(String method, Map<String, ?> parameters) {
        int id = ids.incrementAndGet();
        CompletableFuture<JsonNode> answer = new CompletableFuture<>();
        calls.put(id, answer);
        socket.sendText(
                        JsonMapper.shared()
                                .writeValueAsString(Map.of("id", id, "method", method, "params", parameters)),
                        true)
                .join();
        return answer.orTimeout(Conditions.PATIENCE.toSeconds(), SECONDS).join();
    }

    void open(String address) {
        call("Page.navigate", Map.of("url", address));
    }

    String evaluate(String script) {
        return call("Runtime.evaluate", Map.of("expression", "String(" + script + ")"))
                .at("/result/value")
                .asString("");
    }

    /** What a person sees, with single spaces. */
    String text() {
        return evaluate("document.body.innerText").replaceAll("\\s+", " ");
    }

    void awaitText(String... parts) {
        eventually(() -> assertThat(text()).contains(parts));
    }

    /** Replaces what the field holds. */
    void type(String selector, String text) {
        focus("document.querySelector('" + selector + "')");
        evaluate("document.activeElement.select()");
        call("Input.insertText", Map.of("text", text));
    }

    /** Presses Enter on the first visible button, link or row in such an element whose label starts so. */
    void press(String within, String label) {
        focus(within, label);
        key("Enter", 13, "\r");
    }

    /** With the mouse, which stays where it is for the second click. */
    void doubleClick(String within, String label, Runnable betweenClicks) {
        focus(within, label);
        double x = Double.parseDouble(evaluate("document.activeElement.getBoundingClientRect().x + 9"));
        double y = Double.parseDouble(evaluate("document.activeElement.getBoundingClientRect().y + 9"));
        click(x, y, 1);
        betweenClicks.run();
        click(x, y, 2);
    }

    private void click(double x, double y, int count) {
        for (String type : List.of("mousePressed", "mouseReleased")) {
            call(
                    "Input.dispatchMouseEvent",
                    Map.of("type", type, "x", x, "y", y, "button", "left", "clickCount", count));
        }
    }

    private void focus(String within, String label) {
        focus(
                "[...document.querySelectorAll('%s :is(button, a, summary)')].find(each => each.checkVisibility() && each.innerText.replace(/\\s+/g, ' ').startsWith('%s'))"
                        .formatted(within, label));
    }

    private void focus(String element) {
        eventually(() -> assertThat(evaluate(
                        "(it => (it.focus(), it.tabIndex >= 0 && it === document.activeElement))(" + element + ")"))
                .as("%s in: %s", element, text())
                .isEqualTo("true"));
    }

    void key(String name, int code, String text) {
        for (String type : List.of("keyDown", "keyUp")) {
            call(
                    "Input.dispatchKeyEvent",
                    Map.of("type", type, "key", name, "windowsVirtualKeyCode", code, "text", text));
        }
    }

    void scheme(String name) {
        call(
                "Emulation.setEmulatedMedia",
                Map.of("features", List.of(Map.of("name", "prefers-color-scheme", "value", name))));
    }

    /** What is in the window, left in {@code target} for a person to look at. */
    void screenshot(String name) throws IOException {
        String png = call("Page.captureScreenshot", Map.of()).path("data").asString();
        Files.write(Path.of("target", name + ".png"), Base64.getDecoder().decode(png));
    }

    @Override
    public void close() {
        List<ProcessHandle> all = Stream.concat(Stream.of(process.toHandle()), process.descendants())
                .toList();
        all.forEach(ProcessHandle::destroyForcibly);
        process.onExit().join();
    }
}
