package io.reliableamqp.tests.recipes;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.springframework.test.web.servlet.request.MockMvcRequestBuilders.post;

import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.SendOptions;
import io.reliableamqp.test.ReliableAmqpTest;
import io.reliableamqp.test.Traffic;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.autoconfigure.AutoConfigurationPackage;
import org.springframework.boot.data.jpa.test.autoconfigure.DataJpaTest;
import org.springframework.boot.jdbc.test.autoconfigure.JdbcTest;
import org.springframework.boot.webmvc.test.autoconfigure.WebMvcTest;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.test.context.ContextConfiguration;
import org.springframework.test.web.servlet.MockMvc;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.support.TransactionTemplate;

/** Slices, in which no broker starts. */
class SliceTest {

    @Configuration
    @AutoConfigurationPackage
    static class Application {}

    @Nested
    @ContextConfiguration(classes = Application.class)
    @JdbcTest
    @ReliableAmqpTest
    @Import(OrderDesk.class)
    class OrderDeskTest {
        @Autowired
        OrderDesk desk;

        @Autowired
        Traffic traffic;

        @Test
        void anOrderIsBilled() {
            desk.place(new Order("42"));

            assertThat(traffic.sent("billing", Order.class)).containsExactly(new Order("42"));
        }
    }

    @Nested
    @ContextConfiguration(classes = Application.class)
    @JdbcTest
    @ReliableAmqpTest
    @Import(OrderDesk.class)
    class WithJdbc {
        @Autowired
        OrderDesk desk;

        @Autowired
        Traffic traffic;

        @Test
        void thereIsNoBrokerAndNoListener(@Autowired ApplicationContext context) {
            assertThat(context.getBeanNamesForType(ConnectionFactory.class)).isEmpty();
            assertThatThrownBy(() -> traffic.handled("orders")).hasMessageContaining("@SpringBootTest");
        }

        @RepeatedTest(2)
        void aRollbackUndoesOnlyTheSendsThatItHeld(
                @Autowired ReliablePublisher publisher, @Autowired PlatformTransactionManager manager) {
            desk.rabbit.convertAndSend("billing", "any", new Order("kept"), SendOptions.after(Duration.ofDays(1)));
            for (int propagation :
                    List.of(TransactionDefinition.PROPAGATION_NESTED, TransactionDefinition.PROPAGATION_REQUIRES_NEW)) {
                TransactionTemplate inner = new TransactionTemplate(manager);
                inner.setPropagationBehavior(propagation);
                inner.executeWithoutResult(status -> {
                    desk.place(new Order("undone"));
                    publisher.publish("billing", "any", new Order("undone")).join();
                    publisher.publishNow("billing", "any", new Order("now")).join();
                    status.setRollbackOnly();
                });
            }

            assertThat(traffic.sent("billing", Order.class))
                    .extracting(Order::id)
                    .containsExactly("kept", "now", "now");
        }
    }

    @Nested
    @ContextConfiguration(classes = Application.class)
    @JdbcTest(properties = "spring.jackson.property-naming-strategy=UPPER_CAMEL_CASE")
    @ReliableAmqpTest
    @Import(OrderDesk.class)
    class WithJsonSettings {
        @Test
        void theBodyIsTheOneThatTheApplicationWouldSend(@Autowired OrderDesk desk, @Autowired Traffic traffic) {
            desk.place(new Order("42"));

            assertThat(traffic.sent("billing").get(0).getBody()).asString().contains("\"Id\"");
        }
    }

    @Nested
    @Tag("slow")
    @ContextConfiguration(classes = Application.class)
    @DataJpaTest(properties = "spring.autoconfigure.exclude=")
    @ReliableAmqpTest
    @Import({OrderDesk.class, Recipes.Tenants.class})
    class WithJpa {
        @Test
        void aSendPassesTheInterceptorsAndIsRecorded(@Autowired OrderDesk desk, @Autowired Traffic traffic) {
            desk.place(new Order("42"));

            assertThat(traffic.sent("billing").get(0).getMessageProperties().getHeaders())
                    .containsKey("tenant");
        }
    }

    @Nested
    @Tag("slow")
    @ContextConfiguration(classes = Application.class)
    @WebMvcTest
    @ReliableAmqpTest
    @Import(OrderDesk.class)
    class WithMvc {
        @Test
        void aControllersSendIsRecorded(@Autowired MockMvc mvc, @Autowired Traffic traffic) throws Exception {
            mvc.perform(post("/orders"));

            assertThat(traffic.sent("billing", "invoice.due", Order.class)).containsExactly(new Order("42"));
        }
    }
}
