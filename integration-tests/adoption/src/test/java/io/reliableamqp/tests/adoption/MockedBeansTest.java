package io.reliableamqp.tests.adoption;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.mockito.ArgumentMatchers.any;
import static org.mockito.ArgumentMatchers.anyBoolean;
import static org.mockito.ArgumentMatchers.eq;
import static org.mockito.Mockito.doReturn;
import static org.mockito.Mockito.mock;
import static org.mockito.Mockito.verify;

import com.rabbitmq.client.Channel;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.context.annotation.Import;
import org.springframework.test.annotation.DirtiesContext;
import org.springframework.test.context.bean.override.mockito.MockitoBean;

/** An application's own tests, which replace the broker's beans with mocks. */
class MockedBeansTest {

    @EnableAutoConfiguration
    @Import(Fixture.OnQueue.class)
    static class Application {}

    @Nested
    @DirtiesContext
    @SpringBootTest(classes = Application.class, properties = "q=mocked")
    class TemplateAndFactory {
        @MockitoBean
        RabbitTemplate template;

        @MockitoBean
        ConnectionFactory factory;

        @Test
        void aMockedTemplateCanBeVerified(@Autowired RabbitTemplate injected) {
            injected.convertAndSend("orders", "text");

            verify(template).convertAndSend("orders", "text");
        }
    }

    @Nested
    @DirtiesContext
    @SpringBootTest(classes = Application.class, properties = "q=mocked")
    class FactoryOnly {
        @MockitoBean
        ConnectionFactory factory;

        @Test
        void aTemplateOnAMockedFactoryWritesToItsChannel(@Autowired RabbitTemplate template) throws Exception {
            Channel channel = mock();
            org.springframework.amqp.rabbit.connection.Connection connection = mock();
            doReturn(channel).when(connection).createChannel(false);
            // Listeners would call the mock while it is being stubbed.
            listeners.stop();
            doReturn(connection).when(factory).createConnection();

            template.convertAndSend("shop", "key", "text");

            verify(channel).basicPublish(eq("shop"), eq("key"), anyBoolean(), any(), eq("text".getBytes(UTF_8)));
        }

        @Autowired
        RabbitListenerEndpointRegistry listeners;
    }
}
