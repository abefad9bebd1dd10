package io.reliableamqp.tests.adoption;

import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.tests.support.App;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The examples under docs/ fit the library as it is. Those with a title quote tests, as ManualQuotesTest checks. */
class ManualExamplesTest extends Fixture {
    private static final String IMPORTS = """
            import static org.assertj.core.api.Assertions.assertThat;
            import io.reliableamqp.*;
            import io.reliableamqp.DeadLetters.Selection;
            import io.reliableamqp.test.*;
            import java.net.ConnectException;
            import java.time.*;
            import java.util.*;
            import java.util.concurrent.CompletableFuture;
            import java.util.stream.IntStream;
            import org.junit.jupiter.api.Test;
            import org.springframework.amqp.core.Message;
            import org.springframework.amqp.rabbit.core.RabbitTemplate;
            import org.springframework.beans.factory.annotation.Autowired;
            import org.springframework.boot.SpringApplication;
            import org.springframework.boot.builder.SpringApplicationBuilder;
            import org.springframework.boot.test.context.SpringBootTest;
            import org.springframework.boot.test.util.TestPropertyValues;
            import org.springframework.context.annotation.Bean;
            import org.springframework.context.annotation.Import;
            import org.springframework.context.event.EventListener;
            import org.springframework.stereotype.Component;
            import org.springframework.transaction.annotation.Transactional;
            import org.springframework.util.Assert;
            """;

    /** The application that the examples are taken to be part of. */
    private static final String APPLICATION = """
            abstract class Application {
                record Order() {}
                record Change(String orderId) {}
                record Refund() {}
                record OrderPlaced() {}
                record InvoiceV2() {}
                record Scan() {}
                record Reading() {}
                record AccountEvent() {}
                record Call() {}
                record Mail() {}
                record Inquiry() {}
                record Quote() {}
                static class HttpServerErrorException extends RuntimeException {}
                interface Tenant {
                    static String current() { return ""; }
                    static void set(String tenant) {}
                    static void clear() {}
                }
                interface OrderDesk { void place(Order order); }
                static class Containers {}
                static class Shop { public static void main(String[] args) {} }
                interface Service {
                    void save(Object entity);
                    void ship(Order order);
                    void cancelIfUnpaid(Order order);
                    void record(Call call);
                    void send(Mail mail);
                    void openTicket(String id, String reason);
                    boolean has(Inquiry inquiry);
                    Quote quote(Inquiry inquiry);
                    void apply(AccountEvent event);
                    void start(Scan scan, Runnable whenDone);
                }
                RabbitTemplate rabbitTemplate;
                ReliablePublisher publisher;
                DeadLetters deadLetters;
                Service orders, payments, warehouse, accounts, scanner, crm, support, primary, backup, stock, prices;
                ReliableListeners listeners;
                String tenant;
                OrderDesk desk;
                Traffic traffic;
                Order order;
                Change change;
                Instant midnight;
                List<Order> newOrders;
                List<Reading> archive;
                void fulfil(Order order) {}
                Object charge(Order order) { return order; }
            }
            """;

    private record Example(String page, String text) {}

    private static List<Example> examples(String language) throws IOException {
        Pattern fenced = Pattern.compile("(?s)```" + language + "\n(.*?)```");
        List<Example> found = new ArrayList<>();
        try (Stream<Path> files = Files.list(Path.of("../../docs"))) {
            for (Path page :
                    files.filter(file -> file.toString().endsWith(".md")).toList()) {
                for (MatchResult block :
                        fenced.matcher(Files.readString(page)).results().toList()) {
                    found.add(new Example(page.getFileName().toString(), block.group(1)));
                }
            }
        }
        return found;
    }

    @Test
    void everyJavaExampleCompiles(@TempDir Path folder) throws IOException {
        List<Example> examples = examples("java");
        List<String> arguments = new ArrayList<>(List.of("-proc:none", "-d", folder.toString()));
        arguments.add(Files.writeString(folder.resolve("Application.java"), IMPORTS + APPLICATION)
                .toString());
        for (Example example : examples) {
            String name = example.page().replaceAll("\\W", "_") + examples.indexOf(example);
            String members = example.text().startsWith("@") || example.text().startsWith("class ")
                    ? example.text()
                    : "void run() throws Exception {\n" + example.text() + "}";
            String source = IMPORTS + "class " + name + " extends Application {\n" + members + "}";
            arguments.add(
                    Files.writeString(folder.resolve(name + ".java"), source).toString());
        }

        ByteArrayOutputStream errors = new ByteArrayOutputStream();
        int status = ToolProvider.getSystemJavaCompiler().run(null, errors, errors, arguments.toArray(String[]::new));

        assertThat(examples).hasSizeGreaterThan(10);
        assertThat(status).as(errors.toString(StandardCharsets.UTF_8)).isZero();
    }

    static class Orders {
        @ReliableListener(queue = "${q}", id = "orders")
        void on(String order) {}
    }

    @Test
    void theSettingsPageShowsSettingsThatTakeEffect(@TempDir Path folder) throws IOException {
        List<String> documents = examples("yaml").stream()
                .filter(example -> example.page().equals("settings.md"))
                .map(Example::text)
                .toList();
        Path file = Files.writeString(folder.resolve("application.yaml"), String.join("---\n", documents));

        App app = declared(
                closing(app("spring.config.additional-location=" + file.toUri()).start(Orders.class)));
        app.template().convertAndSend("shop", "any.key", "text");

        assertThat(bodies("audit")).containsExactly("text");
        assertThat(exists(queue + ".retry.5s")).isTrue();
        assertThat(wire.consumers(queue)).isZero();
    }
}
