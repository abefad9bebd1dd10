package io.reliableamqp.tests.recipes;

import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.test.LocalRabbit;
import io.reliableamqp.test.RabbitNode;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.context.ConfigurableApplicationContext;

@Tag("slow")
@ExtendWith(OutputCaptureExtension.class)
class LocalRabbitTest {

    /** The application's own settings lead to a virtual host that does not exist. */
    private static ConfigurableApplicationContext run(String... settings) {
        Stream<String> own = Stream.concat(
                Stream.of(RabbitNode.shared().properties()),
                Stream.of("spring.rabbitmq.virtual-host=production", "server.port=0"));
        String[] args = Stream.concat(own, Stream.of(settings))
                .map(setting -> "--" + setting)
                .toArray(String[]::new);
        return SpringApplication.from(Shop::main)
                .with(LocalRabbit.class)
                .run(args)
                .getApplicationContext();
    }

    private static String pageIn(CapturedOutput output) {
        return Pattern.compile("The page is at (\\S+)")
                .matcher(output)
                .results()
                .findFirst()
                .orElseThrow()
                .group(1);
    }

    private static HttpResponse<String> send(HttpRequest.Builder request) throws Exception {
        return HttpClient.newHttpClient().send(request.build(), HttpResponse.BodyHandlers.ofString());
    }

    private static HttpResponse<String> get(String address) throws Exception {
        return send(HttpRequest.newBuilder(URI.create(address)));
    }

    @Test
    void thePrintedPageOpensAndMayChangeThings(CapturedOutput output) throws Exception {
        try (var context = run("server.servlet.context-path=/shop")) {
            String page = pageIn(output);
            HttpRequest.Builder pause = HttpRequest.newBuilder(URI.create(page.replace("/page", "/pause")))
                    .header("Content-Type", "application/json")
                    .POST(HttpRequest.BodyPublishers.ofString("{\"listener\": \"local-orders\"}"));

            assertThat(output)
                    .contains("RabbitMQ is at amqp://127.0.0.1:"
                            + RabbitNode.shared().port());
            assertThat(page).matches("http://127.0.0.1:\\d+/shop/actuator/reliableamqp/page");
            assertThat(get(page).body()).contains("<html");
            assertThat(get(page.replace("reliableamqp/page", "health")).body()).contains("\"UP\"");
            assertThat(send(pause).statusCode()).isLessThan(300);
        }
    }

    @Test
    void theAddressFollowsTheManagementPortAndPaths(CapturedOutput output) throws Exception {
        try (var context = run(
                "server.servlet.context-path=/shop",
                "management.server.port=0",
                "management.server.base-path=/admin",
                "management.endpoints.web.base-path=/",
                "management.endpoints.web.path-mapping.reliableamqp=queues",
                "management.endpoints.web.exposure.include[0]=info")) {
            String page = pageIn(output);

            assertThat(page).endsWith("/admin/queues/page");
            assertThat(get(page).body()).contains("<html");
            assertThat(get(page.replace("queues/page", "info")).statusCode()).isEqualTo(200);
            assertThat(context.getEnvironment().getProperty("management.server.address"))
                    .isEqualTo("127.0.0.1");
        }
    }

    @Test
    void withNoWebServerItSendsAndSaysWhyThereIsNoPage(CapturedOutput output) {
        try (var context = run("spring.main.web-application-type=none")) {
            RabbitTemplate rabbit = context.getBean(RabbitTemplate.class);
            rabbit.convertAndSend("local-orders", new Order("42"));
            rabbit.convertAndSend("billing", "invoice.due", new Order("42"));

            assertThat(output).contains("There is no page, because this is no web application");
        }
    }

    @Test
    void anEndpointThatTheApplicationSwitchesOffStaysOff(CapturedOutput output) {
        try (var context = run("management.endpoint.reliableamqp.access=none")) {
            assertThat(output)
                    .contains("There is no page, because the actuator is absent")
                    .doesNotContain("The page is at");
        }
    }
}
