package io.reliableamqp.tests.operating;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.withId;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.DeadLetters;
import io.reliableamqp.ListenerSpec;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.ReliableListeners;
import io.reliableamqp.SendOptions;
import io.reliableamqp.samples.orders.service.Order;
import io.reliableamqp.samples.orders.service.OrderDesk;
import io.reliableamqp.samples.orders.service.OrderService;
import io.reliableamqp.samples.orders.service.Warehouse;
import io.reliableamqp.test.Fault;
import io.reliableamqp.test.MariaDbServer;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.net.URI;
import java.net.URLEncoder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.api.parallel.Isolated;
import org.springframework.boot.SpringBootVersion;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Primary;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.security.web.csrf.CookieCsrfTokenRepository;
import org.springframework.security.web.csrf.CsrfTokenRequestAttributeHandler;
import org.springframework.transaction.support.TransactionTemplate;
import tools.jackson.databind.json.JsonMapper;

/** The page in a real browser, worked by keyboard. */
@Isolated("An application that starts resets the logging of the whole JVM")
class PageTest extends Scenario {

    private static Browser browser;

    @BeforeAll
    static void startBrowser(@TempDir Path profile) throws Exception {
        browser = new Browser(profile);
    }

    @AfterAll
    static void closeBrowser() {
        browser.close();
    }

    @AfterEach
    void thePageThrewNothingAndLoadedNothingFromElsewhere() {
        browser.open("about:blank");
        browser.resize(1180, 800);
        assertThat(browser.errors).isEmpty();
        assertThat(browser.requests)
                .isNotEmpty()
                .allMatch(url -> url.matches("((blob:)?http://127.0.0.1:|data:|about:).*"));
    }

    static class OutOfStockException extends RuntimeException {
        OutOfStockException(Order order) {
            super("No " + order.article() + " left for " + order.id());
        }
    }

    @Primary
    static class EmptyWarehouse extends Warehouse {
        final Queue<String> shipped = new ConcurrentLinkedQueue<>();
        volatile boolean restocked;

        @Override
        public void ship(Order order) {
            if (!restocked) {
                throw order.quantity() > 0
                        ? new OutOfStockException(order)
                        : new IllegalArgumentException("No quantity");
            }
            shipped.add(order.id());
        }
    }

    @Test
    void theSamplesParkedOrdersAreReadReplayedAndDiscarded() throws Exception {
        App app = closing(app().with(WEB)
                .with("spring.config.name=application", "reliable-amqp.scheduling.enabled=false")
                .start(OrderService.class, EmptyWarehouse.class));
        EmptyWarehouse warehouse = app.bean(EmptyWarehouse.class);
        browser.open(Http.of(app).base() + "/reliableamqp/page");
        browser.press(".listeners", "orders");
        browser.awaitText("Up", "Consuming", "Retry after 1s 0", "Retry after 3s 0", "Parked 0", "Nothing is parked");
        for (int i = 1; i <= 8; i++) {
            app.bean(OrderDesk.class).place(new Order("order-10" + i, "kettle", i <= 5 ? i : 0));
        }
        wire.send("shop", "order.placed", withId("order-109"), "<order/>");
        wire.send("shop", "order.placed", withId("order-110"), "<order/>");
        browser.awaitText("Needs attention", "Parked 10");

        browser.press("main", "Reload");
        browser.awaitText("10 as of", "5 OutOfStockException", "3 IllegalArgumentException");
        browser.press(".causes", "5 OutOfStockException");
        browser.press(".group", "order-103");
        browser.awaitText("No kettle left for order-103", "\"quantity\": 3", "application/json", "Fulfilment.on");
        String light = background("light");
        browser.screenshot("page-light");
        assertThat(background("dark")).isNotEqualTo(light);
        browser.screenshot("page-dark");
        browser.scheme("light");

        warehouse.restocked = true;
        browser.key("Tab", 9, "");
        browser.key("Enter", 13, "\r");
        browser.awaitText("Replayed 1 message.", "4 OutOfStockException");
        eventually(() -> assertThat(warehouse.shipped).containsExactly("order-103"));
        browser.press(".group", "Replay 4");
        browser.press("dialog", "Replay 4");
        browser.awaitText("Replayed 4 messages.", "Parked 5", "5 as of");

        browser.press(".causes", "2 MessageConversionException");
        browser.press(".group", "Discard 2");
        browser.awaitText("Discard 2 messages parked with");
        browser.screenshot("page-confirm");
        browser.key("Enter", 13, "\r");
        browser.press("main", "Pause");
        browser.awaitText("Paused on this instance only", "Parked 5");
        browser.press(".group", "Discard 2");
        browser.press("dialog", "Discard 2 for good");
        browser.awaitText("Discarded 2 messages.", "Parked 3");

        browser.press(".group", "Replay 3");
        browser.press("dialog", "Replay 3");
        browser.awaitText("Nothing is parked", "Queued 3");
        browser.press("main", "Resume");
        eventually(() -> assertThat(warehouse.shipped).hasSize(8).doesNotHaveDuplicates());
    }

    private static String background(String scheme) {
        browser.scheme(scheme);
        return browser.evaluate("getComputedStyle(document.body).backgroundColor");
    }

    @Test
    void itWorksOnAManagementPortUnderABasePathBehindALoginWithCsrfAndMarkupStaysText() throws Exception {
        String markup = "<img src=x onerror=alert(1)>";
        App app = closing(app(Part.SECURITY, Part.DATABASE)
                .with(WEB)
                .with(
                        "q=" + queue + markup,
                        "reliable-amqp.outbox.enabled=true",
                        "management.server.port=0",
                        "management.server.address=127.0.0.1",
                        "management.server.base-path=/manage",
                        "spring.security.user.name=oncall",
                        "spring.security.user.password=for-this-test")
                .with(EVERYTHING_ALLOWED)
                .start(worker));
        LogLines log = closing(new LogLines());
        wire.send(
                "",
                queue + markup,
                withId("id" + markup).headers(Map.of("name" + markup, "value" + markup)),
                "state" + markup);
        app.bean(TransactionTemplate.class)
                .executeWithoutResult(status -> app.template().convertAndSend("key" + markup, "stuck"));
        awaitDepth(queue + markup + ".dlq", 1);

        browser.open(Http.of(app).base().replace("/actuator", "/manage/actuator") + "/reliableamqp/page");
        browser.type("#username", "oncall");
        browser.type("#password", "for-this-test");
        browser.key("Enter", 13, "\r");
        browser.press(".listeners", "work");
        browser.press(".group", "id");

        browser.awaitText(
                queue + markup, "id" + markup, "name" + markup + " value" + markup, "cannot do state" + markup);
        assertThat(browser.evaluate("document.querySelectorAll('img').length")).isEqualTo("0");
        browser.screenshot("page-markup");
        String withoutToken =
                "(x => (x.open('POST', 'pause', false), x.setRequestHeader('Content-Type', 'application/json'), x.send('{\"listener\": \"work\"}'), x.status))(new XMLHttpRequest())";
        assertThat(browser.evaluate(withoutToken)).isEqualTo("403");

        worker.repaired = true;
        browser.press(".detail", "Replay");
        eventually(() -> assertThat(worker.ids()).containsExactly("id" + markup));
        assertThat(log.with("User 'oncall' asks to replay"))
                .singleElement()
                .asString()
                .contains("listener=work");
        browser.press("main", "← All");
        browser.press("main", "Outbox");
        browser.awaitText("key" + markup);
        assertThat(browser.evaluate("document.querySelectorAll('img').length")).isEqualTo("0");
        browser.press(".row", "Discard");
        browser.press("dialog", "Discard 1 for good");
        browser.awaitText("No row is stuck");

        browser.forgetCookies();
        browser.awaitText("Unknown", "You are signed out");
    }

    static class CookieCsrfAndStrictPolicy {
        @Bean
        SecurityFilterChain chain(HttpSecurity http) throws Exception {
            // What csrf.spa() sets up, which Spring Security 6 lacks.
            CsrfTokenRequestAttributeHandler onEveryRequest = new CsrfTokenRequestAttributeHandler();
            onEveryRequest.setCsrfRequestAttributeName(null);
            return http.csrf(csrf -> csrf.csrfTokenRepository(CookieCsrfTokenRepository.withHttpOnlyFalse())
                            .csrfTokenRequestHandler(onEveryRequest))
                    .headers(headers ->
                            headers.contentSecurityPolicy(policy -> policy.policyDirectives("default-src 'self'")))
                    .build();
        }
    }

    @Test
    void itWorksWithTheCsrfTokenInACookieAndAStrictContentPolicy() {
        App app = closing(app(Part.SECURITY)
                .with(WEB)
                .with("management.endpoint.reliableamqp.access=unrestricted")
                .start(worker, CookieCsrfAndStrictPolicy.class));
        assertThat(Http.of(app).post("pause", "{'listener': 'work'}").status()).isEqualTo(403);

        browser.open(Http.of(app).base() + "/reliableamqp/page/#listener=work");
        browser.press("main", "Pause");

        eventually(() -> assertThat(wire.consumers(queue)).isZero());
    }

    @Test
    void underAContextPathItSaysWhenItIsReadOnlyAndWhenTheBrokerOrTheApplicationIsDown() throws Exception {
        TcpProxy proxy = closing(node().proxy());
        App app = closing(
                app(proxy).with(WEB).with("server.servlet.context-path=/shop").start(worker));
        wire.sendAll(queue, List.of("state"));
        awaitDepth(dlq, 1);
        browser.open(Http.of(app).base().replace("/actuator", "/shop/actuator")
                + "/reliableamqp/page#listener=work&id=state");
        browser.awaitText("Read-only", "show-payloads=true", "show-errors=true", "show-headers=true");
        assertThat(browser.text()).doesNotContain("Replay", "Discard", "Pause", "cannot do");
        browser.screenshot("page-read-only");

        try (Fault outage = proxy.refuse()) {
            proxy.cut();
            browser.awaitText("Down", "is not confirming sends", "Parked ?");
            browser.press("main", "Reload");
            browser.awaitText("Could not go through");
            browser.screenshot("page-broker-down");
        }
        browser.awaitText("Consuming", "Parked 1", "1 found among 1");
        eventually(() -> assertThat(browser.text()).doesNotContain("Could not go through", "not confirming"));
        app.close();
        browser.awaitText("The application does not answer");
    }

    private App openPaused(String place, String... settings) {
        App app = closing(app().with(WEB)
                .with(EVERYTHING_ALLOWED)
                .with(PAUSED)
                .with(settings)
                .start(worker));
        browser.open(Http.of(app).base() + "/reliableamqp/page" + place);
        return app;
    }

    @Test
    void inAnIncidentItCountsTheWholeQueueAndEachActionTakesWhatWasShown(@TempDir Path downloads) throws Exception {
        openPaused("");
        park("a", 150, "shop.Timeout");
        List<String> commonest = park("b", 900, "bank.Timeout");
        Stream.of("one", "two", "three").forEach(body -> wire.send("", dlq, withId("same"), body));
        browser.press(".listeners", "work");
        browser.awaitText("1,053 as of", "900 Timeout bank.Timeout", "150 Timeout shop.Timeout");
        browser.type(".pager input", "45");
        browser.key("Enter", 13, "\r");
        browser.awaitText("881 to 900 of 900", "b899");
        browser.press(".pager", "Previous");
        browser.awaitText("861 to 880 of 900", "b860", "b879");
        assertThat(browser.text()).doesNotContain("b859", "b880", "left the queue");
        browser.screenshot("page-incident");

        park("later", 7, "bank.Timeout");
        browser.awaitText("Out of date: 1,060 parked now");
        browser.downloadInto(downloads);
        browser.press(".group", "Discard 900");
        browser.press("dialog", "Download first");
        browser.awaitText("Discard 900 messages parked with bank.Timeout", "Downloaded 900 messages.");
        browser.press("dialog", "Discard 900 for good");
        browser.awaitText("Discarded 900 messages.", "160 as of", "7 Timeout bank.Timeout");
        Path file = downloads.resolve("work-dead-letters.jsonl");
        eventually(() -> assertThat(file).exists());
        assertThat(Files.readAllLines(file))
                .map(line -> JsonMapper.shared().readTree(line).path("id").asString())
                .isEqualTo(commonest);

        browser.resize(390, 800);
        browser.type("[name=text]", "same");
        browser.key("Enter", 13, "\r");
        browser.awaitText("3 found among 160");
        browser.press(".message:nth-child(3)", "same");
        assertThat(browser.evaluate("document.documentElement.scrollWidth")).isEqualTo("390");
        browser.screenshot("page-phone");
        browser.press(".detail", "Discard");
        browser.press("dialog", "Discard 1 for good");
        browser.awaitText("2 found among 159");

        // By the second click, the next message's button is under the pointer.
        browser.press(".message", "same");
        browser.doubleClick(".detail", "Replay", () -> {
            browser.awaitText("1 found among 158");
            browser.press(".message", "same");
        });
        browser.press("main", "Clear");
        browser.press(".causes", "150 Timeout");
        browser.press(".group", "Replay 150");
        browser.evaluate("document.querySelector('dialog select').value = 1");
        browser.screenshot("page-pace");
        browser.press("dialog", "Replay 150");
        browser.awaitText("Replaying in work:", "of 150, 1 a second");
        browser.press(".group", "Discard 150");
        browser.awaitText("Nothing was done: a replay or discard still runs");
        browser.screenshot("page-replaying");
        browser.press("#jobs", "Stop");
        browser.awaitText("Stopped. Replayed");

        List<String> replayed = wire.drain(queue).stream().map(Wire::text).toList();
        assertThat(replayed).startsWith("one", "a0").doesNotContain("two").hasSizeLessThan(100);
        eventually(() -> assertThat(browser.text())
                .contains(159 - replayed.size() + " as of")
                .doesNotContain("Reading"));
        assertThat(wire.drain(dlq)).map(Wire::text).contains("two", "later6").doesNotContain("three");
    }

    @Test
    @Tag("slow")
    void aLostAnswerIsAnUnknownOutcomeAndAMessageThatFailsAgainIsListedAgain() {
        App app = closing(app().with(WEB)
                .with(EVERYTHING_ALLOWED)
                .with("reliable-amqp.listener.retry-delays=2s")
                .start(worker));
        park("state", 1, "shop.Timeout");
        browser.open(Http.of(app).base() + "/reliableamqp/page#listener=work&id=state0");

        browser.press(".detail", "Replay");
        browser.awaitText("Replayed 1 message.");
        browser.awaitText("1 IllegalStateException");

        worker.repaired = true;
        browser.evaluate("window.fetch = (real => (url, options) => real(url, options)"
                + ".then(answer => options.method === 'POST' ? Promise.reject(new TypeError()) : answer))(fetch)");
        browser.press(".group", "Replay 1");
        browser.press("dialog", "Replay 1");
        browser.awaitText("The outcome is unknown", "may duplicate");
        eventually(() -> assertThat(worker.ids()).containsExactly("state0"));
    }

    @Test
    @Tag("slow")
    void whileTheApplicationHangsItSaysSoAndAPauseDoesNotTakeEffectLater() throws Exception {
        App app = closing(app().with(WEB).with(EVERYTHING_ALLOWED).start(worker));
        TcpProxy proxy = closing(TcpProxy.to(URI.create(Http.of(app).base()).getPort()));
        browser.open("http://127.0.0.1:" + proxy.port() + "/actuator/reliableamqp/page#listener=work");
        browser.awaitText("Up", "Nothing is parked");

        try (Fault hang = proxy.stall()) {
            browser.press("main", "Pause");
            browser.awaitText("Unknown", "These figures are from", "Nothing was done");
        }

        browser.awaitText("Up");
        assertThat(browser.text()).contains("Consuming").doesNotContain("does not answer");
        assertThat(wire.consumers(queue)).isOne();
    }

    @Test
    @Tag("slow")
    void aListenersViewFollowsItsRegistrationAndClosing() {
        String id = "eu/west 1+注文&x";
        App app = openPaused("#listener=" + URLEncoder.encode(id, UTF_8));
        browser.awaitText("has no listener \"" + id);

        var registration = app.bean(ReliableListeners.class)
                .register(ListenerSpec.queue(queue + ".eu").id(id), String.class, body -> {});
        browser.awaitText("Nothing is parked");
        wire.sendAll(queue + ".eu.dlq", Wire.ids(2));
        browser.press("main", "Reload");
        browser.awaitText("Discard 2");

        registration.close();
        browser.awaitText("has no listener");
        assertThat(browser.text()).doesNotContain("Discard", "Parked");
    }

    static class Departments {
        @ReliableListener(id = "accounts", queue = "${q}.accounts")
        void accounts(String body) {}

        @ReliableListener(id = "zoning", queue = "${q}.zoning")
        void zoning(String body) {
            throw new UnsupportedOperationException("secret");
        }
    }

    @Test
    @Tag("slow")
    void theOverviewPutsTroubleFirstAndPlotsRates() throws Exception {
        App app = closing(app().with(WEB)
                .with(
                        "reliable-amqp.listener.pause-on=java.lang.UnsupportedOperationException",
                        "reliable-amqp.scheduling.enabled=true",
                        "spring.application.name=" + queue)
                .start(worker, Departments.class));
        wire.sendAll(queue + ".accounts", Wire.ids(300));
        app.template().convertAndSend(queue, (Object) "later", SendOptions.after(Duration.ofHours(1)));
        wire.sendAll(queue + ".zoning", Wire.ids(1));
        wire.sendAll(queue, List.of("state"));
        browser.open(Http.of(app).base() + "/reliableamqp/page");

        eventually(() -> assertThat(browser.text())
                .contains("Needs attention", "In trouble 2 of 4 listeners", "Scheduled 1 sends not yet due", "Parked 1")
                .containsSubsequence(
                        "zoning Waiting",
                        "Next try at",
                        "UnsupportedOperationException",
                        "work Consuming",
                        "accounts Consuming 10/s handled")
                .doesNotContain("secret"));
        browser.screenshot("page-overview");
        browser.resize(390, 800);
        browser.screenshot("page-overview-phone");
        browser.type("input", "ACC");
        eventually(() -> assertThat(browser.text()).contains("accounts").doesNotContain("zoning"));
        browser.type("input", "scheduled");
        browser.press(".listeners", queue);
        browser.awaitText("Scheduled sends", "Scheduled 1 not yet due", "Nothing is parked");
    }

    /** From RabbitMQ 4 on, a policy or the default gives a queue such a limit unasked. */
    @Test
    @Tag("slow")
    void twoInstancesLookingMoreOftenThanTheDeliveryLimitNeitherLoseNorAddAMessage() {
        wire.queue(dlq, "x-delivery-limit", 20);
        List<String> parked = park("m", 150, "shop.Timeout");
        DeadLetters other = closing(app().with(PAUSED).start(new Worker())).bean(DeadLetters.class);
        openPaused("#listener=work");

        for (int look = 0; look < 10; look++) {
            browser.awaitText("150 as of", "m19");
            browser.press("main", "Reload");
            assertThat(other.summarize("work", DeadLetters.Selection.all()).count())
                    .isEqualTo(150);
        }

        browser.press(".group", "Replay 150");
        browser.press("dialog", "Replay 150");
        browser.awaitText("Replayed 150 messages.", "Nothing is parked");
        assertThat(Wire.idsOf(wire.drain(queue))).containsExactlyInAnyOrderElementsOf(parked);
    }

    @Test
    @Tag("slow")
    void itWorksOnWebFlux(@TempDir Path downloads) {
        App app = openPaused("/", "spring.main.web-application-type=reactive");
        // Boot 3 cannot be kept from Tomcat while that is on the class path.
        String server = SpringBootVersion.getVersion().startsWith("3.") ? "tomcat" : "netty";
        assertThat(app.context().containsBean(server + "ReactiveWebServerFactory"))
                .isTrue();
        List<String> parked = park("m", 30, "shop.Timeout");
        browser.downloadInto(downloads);

        browser.press(".listeners", "work");
        browser.press(".group", "Download");
        browser.awaitText("Downloaded 30 messages.", "m19");
        browser.press(".group", "Replay 30");
        browser.press("dialog", "Replay 30");
        browser.press("main", "Resume");

        eventually(() -> assertThat(worker.ids()).isEqualTo(parked));
        browser.awaitText("Nothing is parked");
    }

    @Test
    @Tag("slow")
    void onMariaDbEveryStuckRowIsCountedAndReachedAndASentOneLeavesTheList() throws Exception {
        MariaDbServer database = closing(MariaDbServer.start());
        App app = closing(app(Part.DATABASE)
                .with(WEB)
                .with(EVERYTHING_ALLOWED)
                .with(database.properties())
                .with("reliable-amqp.outbox.enabled=true", "reliable-amqp.jdbc.initialize-schema=always")
                .start());
        app.bean(TransactionTemplate.class)
                .executeWithoutResult(
                        status -> Wire.ids(301).forEach(id -> app.template().convertAndSend(queue, id)));
        browser.open(Http.of(app).base() + "/reliableamqp/page");
        browser.awaitText("Needs attention", "301 stuck");

        browser.press("main", "Outbox");
        browser.type(".pager input", "16");
        browser.key("Enter", 13, "\r");
        browser.awaitText("301 to 301 of 301", "attempt");
        browser.screenshot("page-outbox");
        wire.queue(queue);
        browser.press("main", "Retry all");

        browser.awaitText("No row is stuck", "0 rows unsent");
        assertThat(wire.depth(queue)).isEqualTo(301);
    }
}
