package io.reliableamqp.test;

import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.Connection;
import java.util.Map;
import org.junit.jupiter.api.Test;

class RabbitClusterTest {

    @Test
    void anotherNodeLeadsAQueueOnceItsLeaderIsKilled() throws Exception {
        try (RabbitCluster cluster = RabbitCluster.start()) {
            RabbitNode declarer = cluster.nodes().get(2);
            try (Connection connection = declarer.connectionFactory().newConnection()) {
                connection.createChannel().queueDeclare("led", true, false, false, Map.of("x-queue-type", "quorum"));
            }
            assertThat(cluster.leaderOf("led")).isSameAs(declarer);

            declarer.kill();

            assertThat(cluster.leaderOf("led")).isIn(cluster.nodes().subList(0, 2));
        }
    }
}
