package io.reliableamqp.tests.operating;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.withId;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.samples.orders.service.Order;
import io.reliableamqp.samples.orders.service.OrderDesk;
import io.reliableamqp.samples.orders.service.OrderService;
import io.reliableamqp.samples.orders.service.Warehouse;
import io.reliableamqp.test.Fault;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.api.parallel.Isolated;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Primary;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.transaction.support.TransactionTemplate;

/** The page in a real browser, worked by keyboard alone. */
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
        assertThat(browser.errors).isEmpty();
        assertThat(browser.requests).isNotEmpty().allMatch(url -> url.matches("(http://127.0.0.1:|data:|about:).*"));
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
        browser.press("main", "Show dead letters");
        browser.awaitText("Up", "Consuming", "Retry after 1s 0", "Retry after 3s 0", "Parked 0", "Nothing is parked");
        for (int i = 1; i <= 8; i++) {
            app.bean(OrderDesk.class).place(new Order("order-10" + i, "kettle", i <= 5 ? i : 0));
        }
        wire.send("shop", "order.placed", withId("order-109"), "<order/>");
        wire.send("shop", "order.placed", withId("order-110"), "<order/>");
        browser.awaitText("Parked 10");

        browser.press("main", "Show dead letters");
        browser.press(".group", "order-103");
        browser.awaitText(
                "5 OutOfStockException",
                "3 IllegalArgumentException",
                "No kettle left for order-103",
                "\"quantity\":3",
                "Fulfilment.on");
        String light = background("light");
        browser.screenshot("page-light");
        assertThat(background("dark")).isNotEqualTo(light);
        browser.screenshot("page-dark");
        browser.scheme("light");

        warehouse.restocked = true;
        browser.press(".detail", "Replay");
        browser.awaitText("Replayed 1 message.", "4 OutOfStockException");
        eventually(() -> assertThat(warehouse.shipped).containsExactly("order-103"));
        browser.press(".group", "Replay");
        browser.awaitText("Replayed 4 messages.", "Parked 5");

        browser.press(".group:last-child", "Discard");
        browser.awaitText("Discard every message parked with");
        browser.screenshot("page-confirm");
        browser.key("Enter", 13, "\r");
        browser.press("main", "Pause");
        browser.awaitText("Paused on this instance only", "Parked 5");
        browser.press(".group:last-child", "Discard");
        browser.press("dialog", "Discard for good");
        browser.awaitText("Discarded 2 messages.", "Parked 3");

        browser.press("main", "Replay all");
        browser.awaitText("Nothing is parked", "Waiting 3");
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
                        "spring.security.user.password=for-this-test",
                        "management.endpoint.reliableamqp.access=unrestricted",
                        "management.endpoint.reliableamqp.show-payloads=true",
                        "management.endpoint.reliableamqp.show-headers=true",
                        "management.endpoint.reliableamqp.show-errors=true")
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
        browser.press("main", "Show dead letters");
        eventually(() -> {
            browser.press("main", "Show stuck rows");
            eventually(() -> assertThat(browser.text()).doesNotContain("Loading"));
            assertThat(browser.text()).contains("key" + markup);
        });

        browser.awaitText(
                queue + markup, "id" + markup, "name" + markup + ": value" + markup, "cannot do state" + markup);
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
        browser.press("#stuck", "Discard");
        browser.press("dialog", "Discard for good");
        browser.awaitText("No row is stuck");
    }

    static class CookieCsrfAndStrictPolicy {
        @Bean
        SecurityFilterChain chain(HttpSecurity http) {
            return http.csrf(csrf -> csrf.spa())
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

        browser.open(Http.of(app).base() + "/reliableamqp/page");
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
        browser.open(Http.of(app).base().replace("/actuator", "/shop/actuator") + "/reliableamqp/page");
        browser.press("main", "Show dead letters");
        browser.awaitText("Read-only", "show-payloads=true", "show-errors=true", "show-headers=true");
        assertThat(browser.text()).doesNotContain("Replay", "Discard", "Pause", "cannot do");
        browser.screenshot("page-read-only");

        try (Fault outage = proxy.refuse()) {
            proxy.cut();
            browser.awaitText("Down", "is not confirming sends", "Parked ?");
            browser.press("main", "Show dead letters");
            browser.awaitText("Could not go through");
            browser.screenshot("page-broker-down");
        }
        browser.awaitText("Consuming", "Parked 1");
        app.close();
        browser.awaitText("The application does not answer");
    }
}
